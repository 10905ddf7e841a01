# yaml-language-server: $schema=../../schemas/plugin.schema.json
version: 1.0.0
description: Books a trip as a saga, against suppliers that are make-believe.

workflows:
  BookTrip:
    description: Holds a flight and a hotel, then takes the payment. If a step fails, it releases what it holds.
    expose: activity
    input:
      type: object
      required: [city, card]
      properties:
        city: { type: string, minLength: 1 }
        nights: { type: integer, minimum: 1, maximum: 30, default: 1 }
        card: { type: string, x-secret: true, description: A card whose number ends in 0002 is declined. }
    output:
      type: object
      required: [holds, receipt, cents]
      properties:
        holds: { type: array, items: { type: string } }
        receipt: { type: string }
        cents: { type: integer }

hooks:
  PriceTrip:
    description: The price of a trip. With nothing bound, the list price applies.
    required: true
    input:
      type: object
      required: [city, nights]
      properties:
        city: { type: string }
        nights: { type: integer }
    output:
      type: object
      required: [cents]
      properties:
        cents: { type: integer, minimum: 0 }

activities:
  HoldBooking:
    private: true
    input:
      type: object
      required: [what, city]
      properties:
        what: { enum: [flight, hotel] }
        city: { type: string }
    output: &hold
      type: object
      required: [hold]
      properties:
        hold: { type: string }

  ReleaseBooking:
    private: true
    input: *hold
    retry: { attempts: 20 }

  ChargeCard:
    private: true
    input:
      type: object
      required: [card, cents]
      properties:
        card: { type: string, x-secret: true }
        cents: { type: integer, minimum: 0 }
    output:
      type: object
      required: [receipt]
      properties:
        receipt: { type: string }
