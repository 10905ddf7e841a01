// Written by `riser types` and `riser dev`. Change the contracts, not this file.

export type CountCardsInput = unknown;

export interface SaveCardInput {
  title: string;
  /**
   * An uploaded file.
   */
  attachment?: {
    id: string;
    name: string;
  };
}

export interface SaveCardOutput {
  id: string;
  title: string;
  attachment?: {
    name: string;
    size: number;
    sha256: string;
  };
}

export interface GetCardInput {
  id: string;
}

export interface GetCardOutput {
  card?: GetCardOutputCard;
}

export interface CountCardsOutput {
  count: number;
}

export type GetCardOutputCard = SaveCardOutput;
