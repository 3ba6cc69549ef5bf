FROM python:3.11-slim-bookworm
WORKDIR /agent
COPY examples/support-desk/requirements.txt .
RUN pip install --no-cache-dir -r requirements.txt
COPY examples/support-desk/support_desk support_desk
USER 65532:65532
ENTRYPOINT ["python", "-m", "support_desk"]
