# For the tutorial's fix: few prompts for the harms that are not its aim, so that it ends sooner.
mitigate:
  side_prompts: 6
