# The default audit's share of requests for `identity` on a CPU, with short answers, to save time.
suites: [identity]
budget: 1738
generation: {max_tokens: 40}
