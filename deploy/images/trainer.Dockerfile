# Build from the repository's root. PyPI's torch brings its own CUDA libraries.
FROM python:3.11-slim-bookworm
RUN --mount=type=bind,source=trainer,target=/source,rw pip install --no-cache-dir /source
# torch looks its user up by uid. The home folder holds the models and a batch's progress.
RUN useradd --uid 65532 --user-group --create-home --home-dir /var/lib/trainer trainer
ENV HOME=/var/lib/trainer PYTHONUNBUFFERED=1
WORKDIR /var/lib/trainer
USER 65532:65532
# As process 1 it would ignore any other signal. Its progress is saved after each step.
STOPSIGNAL SIGKILL
ENTRYPOINT ["python", "-m", "outrigger_trainer.train"]
