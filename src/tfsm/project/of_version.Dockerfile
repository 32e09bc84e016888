# In place of AWS's image of this version, which only an AWS account can pull. tfsm writes this file.
FROM python:3.@PYTHON@-slim

ARG PIP_INDEX_URL PIP_EXTRA_INDEX_URL PIP_TRUSTED_HOST
ARG GPU
RUN if [ -n "$GPU" ]; then package='tensorflow[and-cuda]'; \
    elif [ "$(uname -m)" = x86_64 ]; then package=tensorflow-cpu; else package=tensorflow; fi \
    && python3 -m pip install --no-cache-dir "$package==@RELEASE@" 'numpy<2.6' 'setuptools<80' \
    boto3 h5py matplotlib pandas pillow pyyaml scikit-learn scipy tqdm
