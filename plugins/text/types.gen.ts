// Written by `riser types` and `riser dev`. Change the contracts, not this file.

export interface SlugifyInput {
  text: string;
  maxLength: number;
}

export interface SlugifyOutput {
  slug: string;
}

export interface CountWordsInput {
  text: string;
  /**
   * How many of the most frequent words to list.
   */
  top: number;
}

export interface CountWordsOutput {
  words: number;
  sentences: number;
  frequent: {
    word: string;
    count: number;
  }[];
}
