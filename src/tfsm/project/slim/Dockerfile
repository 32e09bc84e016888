# The "slim" image: the Python, TensorFlow and common packages of AWS's image.
ARG BASE=python:3.12-slim
FROM ${BASE}

ARG PIP_INDEX_URL PIP_EXTRA_INDEX_URL PIP_TRUSTED_HOST
# tfsm sets this with gpu = true. There is no CPU-only build for Arm.
ARG GPU
# It holds the versions. The script's requirements.txt is installed on top, and may move any.
COPY slim-lock.txt /opt/
RUN if [ -n "$GPU" ]; then package='tensorflow[and-cuda]'; \
    elif [ "$(uname -m)" = x86_64 ]; then package=tensorflow-cpu; else package=tensorflow; fi \
    && python3 -m pip install --no-cache-dir --constraint /opt/slim-lock.txt "$package" \
    boto3 h5py matplotlib pandas pillow pyyaml scikit-learn scipy tqdm
