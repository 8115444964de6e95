# The reference solutions, measured alone on one core by scripts/measure_suite.py.
format: 1
tasks:
  - id: book-delivery
    reward: 1
    setUp: 0.00s
    grading: 0.19s
    phases:
      - {time: 1.00s, cores: 0.18, memory: 1Mi}
      - {time: 0.73s, cores: 0.07, memory: 1Mi}
  - id: colour-plan
    reward: 1
    setUp: 0.00s
    grading: 0.62s
    phases:
      - {time: 3.71s, cores: 0.05, memory: 3Mi}
  - id: correct-letter
    reward: 1
    setUp: 0.00s
    grading: 0.09s
    phases:
      - {time: 5.32s, cores: 0.06, memory: 0Mi}
  - id: file-invoices
    reward: 1
    setUp: 0.00s
    grading: 0.09s
    phases:
      - {time: 0.50s, cores: 0.19, memory: 1Mi}
      - {time: 8.79s, cores: 0.05, memory: 6Mi}
  - id: restore-files
    reward: 1
    setUp: 0.00s
    grading: 0.09s
    phases:
      - {time: 3.89s, cores: 0.08, memory: 1Mi}
  - id: turn-cards
    reward: 1
    setUp: 0.00s
    grading: 0.14s
    phases:
      - {time: 5.59s, cores: 0.06, memory: 1Mi}
