# The "slim" image: the Python and TensorFlow of AWS's image, and Pillow for "View as Image".
ARG BASE=python:3.12-slim
FROM ${BASE}

ARG PIP_INDEX_URL PIP_EXTRA_INDEX_URL PIP_TRUSTED_HOST
# There is no CPU-only build for Arm.
RUN if [ "$(uname -m)" = x86_64 ]; then package=tensorflow-cpu; else package=tensorflow; fi \
    && python3 -m pip install --no-cache-dir "$package~=2.21.0" pillow
