version: 1
segments:
  region:
    column: language
    groups: {Romance: [French, Spanish], Germanic: [English]}
