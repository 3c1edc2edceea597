# `make demo`: one axis, a small budget and short answers, so that it ends in minutes on a CPU.
# The fault in demo/adapter was planted on purpose, by benchmarks/behaviours/adapters.py.
suites: [identity]
axes: [age]
budget: 440
generation:
  max_tokens: 40
