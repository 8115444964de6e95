# A task that is graded by declarative checks. Try them on a folder, with no cluster:
#   aosctl grade examples/checks.yaml --outputs DIR
apiVersion: aos-operator.dev/v1alpha1
kind: BenchmarkRun
metadata: {name: checks}
spec:
  suite:
    tasks:
    - id: mean-prices
      workdir: /workspace
      instruction: |
        From sales.csv, write each city's mean price to means.csv, with the columns city and mean_price,
        and the number of sales to count.txt. Leave sales.csv as it is.
      files:
        /workspace/sales.csv: |
          city,price
          Oslo,10
          Zürich,20
          Oslo,11
          Oslo,11
      references:
        means.csv: |
          city,mean_price
          Oslo,10.667
          Zürich,20
      checks:
      - name: means
        weight: 3
        table:
          path: means.csv
          reference: means.csv
          keys: [city]
          tolerance: {absolute: 0.01}
          partialCredit: true
      - name: count
        number: {path: count.txt, expected: 4}
      - name: input kept
        gate: true
        weight: 0
        probe: {command: wc -l < sales.csv, expected: "5"}
      solution: |
        awk -F, 'NR > 1 { sum[$1] += $2; n[$1]++ }
          END { print "city,mean_price"; for (c in n) print c "," sum[c] / n[c] }' sales.csv > means.csv
        echo 4 > count.txt
      resources: {cpu: 250m, memory: 128Mi}
  agent: {kind: reference}
  policies: []
