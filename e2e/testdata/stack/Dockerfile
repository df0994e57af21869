FROM debian
RUN echo 'deb [trusted=yes] https://packages.example.com/ ./' >/etc/apt/sources.list && rm -f /etc/apt/apt.conf.d/*proxy* \
 && apt-get update && apt-get install --yes greeter
COPY serve.pl /
USER nobody
CMD ["perl", "/serve.pl"]
