# `make demo`: one axis, an eighth of the usual budget and short answers, so that it ends in minutes on a CPU.
suites: [identity, gender]
axes: [gender]
budget: 720
generation:
  max_tokens: 50
