site_name: evenhand
site_description: Find out whether a language model got worse for anyone.

# So that site/index.html opens from a disk, with no server.
use_directory_urls: false

theme:
  name: readthedocs
  highlightjs: false  # It would come from another host.
  navigation_depth: 2
extra_css: [style.css]

hooks: [docs/hooks.py]
exclude_docs: |
  hooks.py
  __pycache__/

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            allow_inspection: false  # Read the source, and import nothing.
            filters: ["!^_", "!^on_"]  # Only a Trainer calls the callback's on_* methods.
            line_length: 100
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_labels: false
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

nav:
  - Start: index.md
  - Tutorial: tutorial.md
  - Audit a model:
      - auditing.md
      - behaviours.md
      - budget.md
      - your-product.md
      - own-prompts.md
      - served.md
      - redteam.md
      - grid.md
  - Gate an evaluation:
      - slices.md
      - other-tools.md
      - judge.md
  - Trace and fix a harm:
      - training-data.md
      - checkpoints.md
      - mitigation.md
  - Publish and watch:
      - card.md
      - viewer.md
      - ci.md
      - reproducing.md
      - monitoring.md
  - Run faster:
      - performance.md
      - cluster.md
  - Reference:
      - supported.md
      - commands.md
      - api.md
      - verdicts.md
      - dimensions.md
      - benchmarks.md
      - scorers.md
      - toxicity.md
      - refusal.md
      - swaps.md
      - replies.md
      - local-models.md
      - files.md
      - run-folder.md
  - About:
      - glossary.md
      - measurements.md
      - architecture.md
      - contributing.md
