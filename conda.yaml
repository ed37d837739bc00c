# The dependencies of pyproject.toml, for `mlflow run`. A test keeps the two in step.
name: genezoo
channels:
  - conda-forge
dependencies:
  - python>=3.14,<3.15
  - pip
  - pip:
      - "click>=8.5"
      - "filelock>=4.7"
      - "h5py>=3.16"
      - "isal>=1.9"
      - "jinja2>=3.1.6"
      - "matplotlib>=3.11"
      - "mlflow>=3.19"
      - "numpy>=2.6"
      - "optuna>=5.1"
      - "pandas>=3.1"
      - "polars>=2.2"
      - "psutil>=7.2"
      - "pyarrow>=26"
      - "python-calamine>=0.12"
      - "scikit-learn>=1.10"
      - "scipy>=1.18"
      - "sqlalchemy>=2.1"
      - "threadpoolctl>=3.8"
      - "tqdm>=4.70"
      - "xgboost-cpu>=3.4; sys_platform != 'darwin'"
      - "xgboost>=3.4; sys_platform == 'darwin'"
      - "xxhash>=4.1"
