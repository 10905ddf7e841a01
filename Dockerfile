# docker build --build-context project=PATH .     PATH holds plugins/, contracts/ and flows/. Default: the examples.
ARG NODE_IMAGE=node:24.21.0-bookworm-slim

FROM scratch AS project
COPY plugins plugins
COPY contracts contracts
COPY flows flows

FROM ${NODE_IMAGE} AS host
WORKDIR /riser/host
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts --no-audit --no-fund
COPY . .
RUN npm run build && npm prune --omit=dev --ignore-scripts --no-audit --no-fund
# Temporal's SDK ships its native core for five platforms.
RUN cd node_modules/@temporalio/core-bridge \
 && find releases -mindepth 1 -maxdepth 1 ! -name "$(node -p "require('./common').getPrebuiltTargetName()")" -exec rm -r {} +
# That core trusts the system's authorities, of which a slim image has none.
RUN mkdir ../shipped ../state \
 && node -p "tls.rootCertificates.join('\n')" > ../shipped/authorities.pem \
 && mv package.json node_modules $(node -p "require('./package.json').files.join(' ')") ../shipped/

FROM ${NODE_IMAGE} AS plugins
WORKDIR /riser/project
COPY --from=project . .
RUN for plugin in plugins/*/; do \
      if [ -f "$plugin/package-lock.json" ]; then (cd "$plugin" && npm ci --omit=dev --no-audit --no-fund) || exit 1; \
      elif [ -f "$plugin/package.json" ]; then (cd "$plugin" && npm install --omit=dev --no-audit --no-fund) || exit 1; \
      fi; \
    done

FROM ${NODE_IMAGE}
COPY --from=host /riser/shipped /riser/host
COPY --from=host --chown=1000:1000 /riser/state /riser/state
COPY --from=plugins /riser/project /riser/project
ENV NODE_ENV=production SSL_CERT_FILE=/riser/host/authorities.pem
WORKDIR /riser/project
USER 1000:1000
EXPOSE 7400 7401 9400
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s CMD ["node", "-e", "fetch('http://127.0.0.1:7400/healthz/readiness').then((answer) => process.exit(answer.ok ? 0 : 1))"]
ENTRYPOINT ["node", "/riser/host/bin/riser.js"]
# The state folder is also the store, unless RISER_STORE names a bucket. Several containers need one.
CMD ["serve", "--strict", "--state-dir", "/riser/state", "--host", "0.0.0.0", "--public-host", "0.0.0.0"]
