// Written by `riser types` and `riser dev`. Change the contracts, not this file.

export type ReleaseBookingOutput = unknown;

export interface HoldBookingInput {
  what: 'flight' | 'hotel';
  city: string;
}

export interface HoldBookingOutput {
  hold: string;
}

export interface ReleaseBookingInput {
  hold: string;
}

export interface ChargeCardInput {
  card: string;
  cents: number;
}

export interface ChargeCardOutput {
  receipt: string;
}

export interface BookTripInput {
  city: string;
  nights: number;
  /**
   * A card whose number ends in 0002 is declined.
   */
  card: string;
}

export interface BookTripOutput {
  holds: string[];
  receipt: string;
  cents: number;
}
