# NOT TESTED: this image has never been built.
#
#   docker build -f deploy/Dockerfile -t rtsjax .
#   docker run --init --gpus all --user "$(id -u)" -v "$PWD:/data" rtsjax train env=orbitwars
#
# For a CPU, add --build-arg EXTRAS=kaggle and leave out --gpus.
FROM python:3.12-slim
ARG EXTRAS=cuda,kaggle
COPY . /rtsjax
RUN pip install --no-cache-dir "/rtsjax[$EXTRAS]"
ENV XDG_CACHE_HOME=/data/.cache
WORKDIR /data
ENTRYPOINT ["rtsjax"]
