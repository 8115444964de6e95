# Tasks written in the run, an agent that is a shell command, and a pod per task under a ResourceQuota.
apiVersion: aos-operator.dev/v1alpha1
kind: BenchmarkRun
metadata:
  name: own-tasks
spec:
  suite:
    tasks:
      - id: greet
        instruction: Write hello to /workspace/greeting.
        test: grep -qx hello /workspace/greeting
        resources: {cpu: 250m, memory: 128Mi}
      - id: sort-and-count
        instruction: Sort /workspace/words into /workspace/sorted, and write their number to /workspace/count.
        files:
          /workspace/words: "pear\napple\nfig\n"
        # Half a point for each part.
        test: |
          points=0
          [ "$(cat /workspace/sorted)" = "$(printf 'apple\nfig\npear')" ] && points=$((points + 5))
          [ "$(cat /workspace/count)" = 3 ] && points=$((points + 5))
          echo "${points}e-1" > /logs/verifier/reward.txt
        resources: {cpu: 250m, memory: 128Mi}
  agent:
    kind: command
    # Put your own agent here. This script stands in for one, and forgets half of the second task.
    command: |
      cat "$AOS_INSTRUCTION_FILE"
      case $AOS_TASK_ID in
        greet) echo hello > /workspace/greeting ;;
        sort-and-count) sort /workspace/words > /workspace/sorted ;;
      esac
  machine: {sharing: Quota, cpu: 500m, memory: 256Mi}
  workloads:
    - name: pair
      arrivals:
        process: Schedule
        schedule:
          - {task: greet, after: 0s}
          - {task: sort-and-count, after: 2s}
      timeLimit: 2m
  policies:
    - {kind: Unbounded}
