// Written by `riser types` and `riser dev`. Change the contracts, not this file.

export interface SplitAmountInput {
  amount: SplitAmountInputAmount;
  weights: number[];
}

export interface SplitAmountInputAmount {
  /**
   * In the currency's smallest unit.
   */
  cents: number;
  currency: string;
}

export interface SplitAmountOutput {
  parts: SplitAmountOutputAmount[];
}

export interface SplitAmountOutputAmount {
  /**
   * In the currency's smallest unit.
   */
  cents: number;
  currency: string;
}
