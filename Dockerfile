# docker build -t flows .
# docker run --rm --user "$(id -u):$(id -g)" -v "$PWD:/data" flows mpirun -n 2 flows run CASE.toml -o out
ARG BASE=debian:bookworm-slim
FROM ${BASE}

# Python only starts scripts/run. Without OSMesa, PyVista cannot draw off screen.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates libosmesa6 python3 python3-venv \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 flows \
    && install --directory --owner flows --group flows /opt/flows /opt/environment /var/cache/flows /data

ENV FLOWS_HOME=/opt/environment \
    XDG_CACHE_HOME=/var/cache/flows \
    NUMBA_CACHE_DIR=/var/cache/flows/numba \
    MPLCONFIGDIR=/var/cache/flows/matplotlib \
    PYVISTA_OFF_SCREEN=true \
    VTK_DEFAULT_OPENGL_WINDOW=vtkOSOpenGLRenderWindow
USER flows
WORKDIR /opt/flows

# The environment comes first, so that a change of the source does not build it again.
COPY --chown=flows environment.yml pyproject.toml LICENSE ./
COPY --chown=flows scripts/run scripts/
RUN mkdir flows && touch README.md flows/__init__.py \
    && XDG_CACHE_HOME=/tmp/downloads scripts/run true \
    && rm -rf /tmp/downloads "$FLOWS_HOME/installer"

# Any user may add to the caches: Numba compiles again on another kind of processor.
COPY --chown=flows . .
RUN scripts/run python -m compileall -q flows \
    && scripts/run python scripts/warm_caches.py \
    && chmod -R a+rwX /var/cache/flows /data

WORKDIR /data
ENTRYPOINT ["/opt/flows/scripts/run"]
CMD ["flows", "--help"]
