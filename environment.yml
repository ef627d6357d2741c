# From the project's folder: conda env create -f environment.yml && conda activate minikernels && minikernels lab
name: minikernels
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11
  - numpy>=1.26
  - ml_dtypes>=0.4
  - jupyterlab>=4
  - ipywidgets>=7.7
  - nbformat>=5.7
  - pygments>=2.21
  - platformdirs>=3
  - psutil>=5.9.4
  - filelock>=3.12
  - huggingface_hub>=0.25
  - jinja2>=3.1.6
  - tqdm>=4.60
  - safetensors>=0.4.1
  - tokenizers>=0.20,<1
  - fastapi>=0.115.3
  - starlette>=0.40
  - pydantic>=2.9
  - uvicorn>=0.30
  - pip
  - pip:
      - ziglang==0.17.1
      - llguidance>=1.9,<2
      - --editable .
