uses: grpc
config:
  address: ${env:BANK_ADDRESS}
