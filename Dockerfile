# docker build -t nearfit .
# docker run -p 127.0.0.1:8000:8000 -e NEARFIT_TOKEN -v "$PWD/tickets:/model" -u "$(id -u)" nearfit
# For other options, end that with: serve /model --host 0.0.0.0 --teacher URL ...
FROM python:3.11-slim

COPY . /source
RUN pip install --no-cache-dir '/source/light[server,index,teacher,excel,parquet,skos]' && useradd --create-home --uid 1000 nearfit

USER 1000
EXPOSE 8000
HEALTHCHECK --start-period=60s CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/health'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["nearfit"]
CMD ["serve", "/model", "--host", "0.0.0.0"]
