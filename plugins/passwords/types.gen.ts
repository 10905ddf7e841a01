// Written by `riser types` and `riser dev`. Change the contracts, not this file.

export interface HashPasswordInput {
  password: string;
}

export interface HashPasswordOutput {
  hash: string;
}

export interface VerifyPasswordInput {
  password: string;
  hash: string;
}

export interface VerifyPasswordOutput {
  matches: boolean;
}
