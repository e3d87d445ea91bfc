site_name: Tenon
docs_dir: !ENV TENON_PAGES
site_dir: ../../site
theme:
  name: readthedocs
  highlightjs: false
plugins: [search]
validation:
  nav:
    omitted_files: warn
  links:
    anchors: warn
nav:
  - README.md
  - docs/installing.md
  - Running models:
      - docs/models.md
      - docs/onnx.md
      - docs/onnxruntime.md
      - docs/generation.md
      - docs/precision.md
      - docs/state.md
      - docs/cli.md
      - docs/profiling.md
      - docs/c.md
  - Writing programs:
      - docs/programs.md
      - docs/language.md
      - docs/training.md
  - Backends:
      - docs/backends.md
      - docs/cpu.md
      - docs/operations.md
  - Libraries:
      - docs/libraries.md
      - abstract/README.md
      - effects/README.md
      - ffi/README.md
      - plugins/README.md
  - Python reference:
      - reference/tenon.md
      - reference/tenon.numpy.md
      - reference/tenon.nn.md
      - reference/tenon.random.md
      - reference/tenon.text.md
      - reference/tenon.onnxruntime.md
      - reference/tenon.onnx_backend.md
      - reference/tenon.ffi.md
  - C++ reference:
      - reference/sdk.md
      - reference/abstract.md
      - reference/effects.md
      - reference/ffi.md
      - reference/plugins.md
  - About:
      - docs/performance.md
      - docs/limits.md
      - docs/stages.md
      - docs/glossary.md
      - docs/architecture.md
