uses: grpc
config:
  address: ${env:BANK_ADDRESS}
  operations:
    Deposit: { attempts: 1 }
