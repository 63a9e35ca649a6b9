# For `snakemake --software-deployment-method conda`. The versions are those of constraints.txt.
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  - pip:
      - accelerate==1.16.0
      - beautifulsoup4==4.15.0
      - filelock==4.7.0
      - jinja2==3.1.6
      - math-verify==0.9.0
      - matplotlib==3.11.2
      - onnxruntime==1.32.0
      - openai==3.77.0
      - peft==0.22.0
      - polars==2.2.0
      - psutil==7.2.2
      - pyarrow==27.0.0
      - pydantic==2.14.4
      - ruamel.yaml==0.19.1
      - scikit-learn==1.9.1
      - text2num==3.1.0
      - torch==2.13.0
      - transformers==5.27.1
