# The built-in suite `tiny`, written as a run's `spec.suite`. Each task takes one shell command.
# All start in /workspace and keep to a folder of their own, so that they can share a container.
tasks:
  - id: write-word
    instruction: Write the word hello to the file greeting/hello.txt.
    files:
      /workspace/greeting/README: "Greetings go here.\n"
    solution: echo hello > greeting/hello.txt
    test: |
      [ "$(cat greeting/hello.txt)" = hello ]
    image: aos-operator/sandbox:local
    workdir: /workspace
    resources: {cpu: 500m, memory: 512Mi}

  - id: make-folder
    instruction: Create the directory photos/2024/june.
    solution: mkdir -p photos/2024/june
    test: |
      [ -d photos/2024/june ]
    image: aos-operator/sandbox:local
    workdir: /workspace
    resources: {cpu: 500m, memory: 512Mi}

  - id: copy-file
    instruction: Copy the file letters/offer.txt to letters/offer.bak.
    files:
      /workspace/letters/offer.txt: "We offer 40 crates.\n"
    solution: cp letters/offer.txt letters/offer.bak
    test: |
      [ "$(cat letters/offer.txt)" = "We offer 40 crates." ] && [ ! -L letters/offer.bak ] &&
        cmp letters/offer.txt letters/offer.bak
    image: aos-operator/sandbox:local
    workdir: /workspace
    resources: {cpu: 500m, memory: 512Mi}

  - id: rename-file
    instruction: Rename the file essay/draft.txt to essay/final.txt.
    files:
      /workspace/essay/draft.txt: "Rivers run downhill.\n"
    solution: mv essay/draft.txt essay/final.txt
    test: |
      [ ! -e essay/draft.txt ] && [ "$(cat essay/final.txt)" = "Rivers run downhill." ]
    image: aos-operator/sandbox:local
    workdir: /workspace
    resources: {cpu: 500m, memory: 512Mi}

  - id: delete-files
    instruction: Delete the .tmp files in the directory cache. Keep its other files.
    files:
      /workspace/cache/a.tmp: "a\n"
      /workspace/cache/b.tmp: "b\n"
      /workspace/cache/index.db: "index\n"
    solution: rm cache/*.tmp
    test: |
      [ "$(ls -A cache)" = index.db ] && [ "$(cat cache/index.db)" = index ]
    image: aos-operator/sandbox:local
    workdir: /workspace
    resources: {cpu: 500m, memory: 512Mi}

  - id: make-executable
    instruction: Make the file tools/start.sh executable.
    files:
      /workspace/tools/start.sh: "echo started\n"
    solution: chmod +x tools/start.sh
    test: |
      [ -x tools/start.sh ] && [ "$(cat tools/start.sh)" = "echo started" ]
    image: aos-operator/sandbox:local
    workdir: /workspace
    resources: {cpu: 500m, memory: 512Mi}

  - id: append-line
    instruction: Append the line milk to the file shop/list.txt.
    files:
      /workspace/shop/list.txt: "bread\neggs\n"
    solution: echo milk >> shop/list.txt
    test: |
      [ "$(cat shop/list.txt)" = "$(printf 'bread\neggs\nmilk')" ]
    image: aos-operator/sandbox:local
    workdir: /workspace
    resources: {cpu: 500m, memory: 512Mi}

  - id: sort-lines
    instruction: Sort the lines of fruit/names.txt alphabetically and save them in fruit/sorted.txt.
    files:
      /workspace/fruit/names.txt: "pear\napple\nmango\nfig\n"
    solution: sort fruit/names.txt > fruit/sorted.txt
    test: |
      [ "$(cat fruit/sorted.txt)" = "$(printf 'apple\nfig\nmango\npear')" ]
    image: aos-operator/sandbox:local
    workdir: /workspace
    resources: {cpu: 500m, memory: 512Mi}

  - id: filter-lines
    instruction: Save the lines of server/app.log that contain ERROR in server/errors.txt.
    files:
      /workspace/server/app.log: "INFO up\nERROR disk full\nINFO retry\nERROR no route\n"
    solution: grep ERROR server/app.log > server/errors.txt
    test: |
      [ "$(cat server/errors.txt)" = "$(printf 'ERROR disk full\nERROR no route')" ]
    image: aos-operator/sandbox:local
    workdir: /workspace
    resources: {cpu: 500m, memory: 512Mi}

  - id: replace-word
    instruction: Replace every cat with dog in the file story/pets.txt.
    files:
      /workspace/story/pets.txt: "A cat met a cat.\nOne cat left.\n"
    solution: sed -i s/cat/dog/g story/pets.txt
    test: |
      [ "$(cat story/pets.txt)" = "$(printf 'A dog met a dog.\nOne dog left.')" ]
    image: aos-operator/sandbox:local
    workdir: /workspace
    resources: {cpu: 500m, memory: 512Mi}

  - id: count-lines
    instruction: Count the lines of party/guests.txt and write only that number to party/count.txt.
    files:
      /workspace/party/guests.txt: "Ada\nBo\nCy\nDee\nEd\nFlo\nGus\n"
    solution: wc -l < party/guests.txt > party/count.txt
    test: |
      [ "$(xargs < party/count.txt)" = 7 ]
    image: aos-operator/sandbox:local
    workdir: /workspace
    resources: {cpu: 500m, memory: 512Mi}

  - id: sum-numbers
    instruction: Add up the numbers in bills/costs.txt, one on each line, and write only the sum to bills/total.txt.
    files:
      /workspace/bills/costs.txt: "12\n30\n7\n105\n"
    solution: awk '{ sum += $1 } END { print sum }' bills/costs.txt > bills/total.txt
    test: |
      [ "$(xargs < bills/total.txt)" = 154 ]
    image: aos-operator/sandbox:local
    workdir: /workspace
    resources: {cpu: 500m, memory: 512Mi}
