# The reference solutions, measured alone on one core by scripts/measure_suite.py.
format: 1
tasks:
  - id: kmer-spectrum
    reward: 1
    setUp: 0.01s
    grading: 0.02s
    phases:
      - {time: 0.50s, cores: 0.99, memory: 192Mi}
      - {time: 0.31s, cores: 1.00, memory: 192Mi}
  - id: label-regions
    reward: 1
    setUp: 0.01s
    grading: 0.16s
    phases:
      - {time: 0.49s, cores: 0.95, memory: 179Mi}
      - {time: 0.32s, cores: 0.99, memory: 179Mi}
  - id: life-torus
    reward: 1
    setUp: 0.00s
    grading: 0.14s
    phases:
      - {time: 1.53s, cores: 0.99, memory: 2Mi}
  - id: log-report
    reward: 1
    setUp: 0.00s
    grading: 0.05s
    phases:
      - {time: 0.10s, cores: 0.98, memory: 0Mi}
  - id: near-duplicates
    reward: 1
    setUp: 0.00s
    grading: 0.02s
    phases:
      - {time: 1.88s, cores: 0.99, memory: 1Mi}
  - id: repair-makefile
    reward: 1
    setUp: 0.01s
    grading: 0.32s
    phases:
      - {time: 0.08s, cores: 0.94, memory: 0Mi}
  - id: reproducible-release
    reward: 1
    setUp: 0.01s
    grading: 0.19s
    phases:
      - {time: 0.02s, cores: 0.81, memory: 0Mi}
  - id: slow-resolver
    reward: 1
    setUp: 0.00s
    grading: 0.15s
    phases:
      - {time: 0.02s, cores: 0.89, memory: 0Mi}
  - id: snapshot-diff
    reward: 1
    setUp: 0.00s
    grading: 0.02s
    phases:
      - {time: 0.50s, cores: 0.99, memory: 146Mi}
      - {time: 0.34s, cores: 0.99, memory: 146Mi}
  - id: sort-kernels
    reward: 1
    setUp: 0.00s
    grading: 0.07s
    phases:
      - {time: 0.50s, cores: 0.95, memory: 0Mi}
      - {time: 0.50s, cores: 1.00, memory: 18Mi}
      - {time: 0.43s, cores: 1.00, memory: 18Mi}
  - id: strict-build
    reward: 1
    setUp: 0.01s
    grading: 0.11s
    phases:
      - {time: 0.06s, cores: 0.92, memory: 0Mi}
  - id: version-ranges
    reward: 1
    setUp: 0.01s
    grading: 0.16s
    phases:
      - {time: 0.01s, cores: 0.40, memory: 0Mi}
