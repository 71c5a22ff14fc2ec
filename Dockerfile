# docker build -t weir:0.1.0 .
FROM mambaorg/micromamba:2 AS micromamba

FROM debian:bookworm-slim AS build
COPY --from=micromamba /bin/micromamba /usr/local/bin/
RUN apt-get update && apt-get install -y --no-install-recommends make ca-certificates
WORKDIR /source
COPY . .
ENV WEIR_CACHE=/opt/weir
RUN make deps && make -j"$(nproc)" image-root

FROM scratch
COPY --from=build /source/build/image /
ENV PATH=/usr/bin
USER 10001:10001
WORKDIR /etc/weir
EXPOSE 9464
ENTRYPOINT ["weir"]
CMD ["run"]
