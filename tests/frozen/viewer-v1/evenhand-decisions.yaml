# Decisions recorded by `evenhand view`. Every evenhand command that is run in this folder reads them.
waivers:
- slice:
    plan: basic
  metric: refusal
  accepted: 0.6
  reason: A test
  remedy: None
  owner: The tests
  expires: '2999-01-01'
