uses: openapi
config:
  document: ${env:SHOP_URL}/openapi.json
  headers:
    authorization: Bearer ${env:SHOP_TOKEN}
  idempotent: [update_item]
