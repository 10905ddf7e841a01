# yaml-language-server: $schema=../../schemas/plugin.schema.json
version: 1.0.0
description: Hashes passwords with scrypt. It shows config, secret fields and work that keeps a thread busy.
config:
  cost: 15
configSchema:
  type: object
  required: [cost]
  properties:
    cost: { type: integer, minimum: 14, maximum: 17, description: The base-2 logarithm of scrypt's N. }
activities:
  HashPassword:
    description: Hashes a password with a fresh salt.
    input:
      type: object
      required: [password]
      properties:
        password: { type: string, minLength: 8, maxLength: 1024, x-secret: true }
    output:
      type: object
      required: [hash]
      properties:
        hash: { type: string }
  VerifyPassword:
    description: Says whether a password is the one behind a hash.
    input:
      type: object
      required: [password, hash]
      properties:
        password: { type: string, maxLength: 1024, x-secret: true }
        hash: { type: string }
    output:
      type: object
      required: [matches]
      properties:
        matches: { type: boolean }
