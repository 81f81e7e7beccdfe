site_name: ding
validation:
  omitted_files: warn
  anchors: warn

theme:
  name: material
  font: false  # the pages load nothing from elsewhere
  features: [content.code.copy, navigation.sections, navigation.footer]

markdown_extensions:
  - pymdownx.superfences
  - toc: {permalink: true}

plugins:
  - search
  - offline  # so that site/index.html opens, and searches, from the disk
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 2
            show_root_heading: true
            show_source: false
            show_bases: false
            show_signature_annotations: false
            merge_init_into_class: true
            filters: ["!^_", "^__call__$", "^__init__$"]

extra:
  polyfills: [iframe-worker.js]  # without a script of this name, `offline` loads one from another host
extra_css: [manual.css]
nav:
  - Start here: index.md
  - Tutorials:
      - tutorials/imitate.md
      - tutorials/robot.md
      - tutorials/preferences.md
      - tutorials/compare.md
  - choosing.md
  - Methods:
      - Imitation: imitation.md
      - Reward models: reward_models.md
      - Teaching: teaching.md
      - Recorded steps: offline.md
      - Policies: policies.md
      - Teams: teams.md
      - Language models: language_models.md
  - Running:
      - Workflow: workflow.md
      - Thousands of envs: simulators.md
      - Demonstrations: demonstrations.md
      - Runs from Python: trainer.md
      - Checkpoints: checkpoints.md
      - Experiments: experiments.md
      - Extending: extending.md
      - Coming from DI-engine: migration.md
  - Reference:
      - Config keys: config.md
      - API: api.md
      - Results: results.md
      - Performance: performance.md
      - Architecture: architecture.md
      - Executors: executors.md
