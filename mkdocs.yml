site_name: steadyserve
site_dir: build/site
strict: true
use_directory_urls: false # So that the site also opens from a folder.

theme:
  name: readthedocs
  highlightjs: false # It would be loaded from another host.
  navigation_depth: 2

extra_css: [tables.css]

validation:
  absolute_links: warn
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn

markdown_extensions:
  - mkdocs-click
  - pymdownx.highlight: { noclasses: true }
  - pymdownx.superfences
  - sane_lists # So that steps keep their numbers around a block of code.
  - toc: { permalink: true }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [constructs, k8s, lambda, cli]
          options:
            filters: ["!^_"]
            inherited_members: true
            merge_init_into_class: true
            preload_modules: [steadyserve_control]
            separate_signature: true
            show_signature_annotations: true
            show_source: false

nav:
  - index.md
  - glossary.md
  - upgrading.md
  - SageMaker:
      - app.md
      - models.md
      - language-models.md
      - endpoints.md
      - updates.md
      - monitoring.md
      - training.md
      - company.md
      - other-tools.md
  - Scaling:
      - choosing.md
      - scaling.md
      - latency-goal.md
      - policies.md
      - forecast.md
      - handover.md
      - controller.md
      - controller-faults.md
      - benchmarks.md
  - Kubernetes:
      - kubernetes.md
      - kubernetes-vllm.md
      - kubernetes-existing.md
      - kubernetes-scaling.md
      - kubernetes-controller.md
      - kubernetes-gitops.md
  - The command:
      - cli.md
      - cost.md
      - check.md
      - cli-status.md
      - cli-scaling.md
      - loadtest.md
      - replay.md
      - traces.md
  - Reference:
      - reference/constructs.md
      - reference/charts.md
      - reference/policies.md
      - reference/operations.md
      - reference/command.md
  - The project:
      - checked.md
      - aws-check.md
      - development.md
