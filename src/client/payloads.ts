import { CallError, type FailureCode } from '../common/failure.ts';
import { remember } from '../common/memo.ts';
import { type Contract, DecodeError } from '../schema/contract.ts';
import { compileDecoder, type Decoder } from '../schema/decoder.ts';
import { withGettersRead } from '../schema/prepare-input.ts';
import { compileWriter, type Written } from '../schema/writer.ts';

type CallerContract = Partial<Pick<Contract, 'input' | 'output' | 'relay'>>;

/** The contracts that a caller was built against, by activity. */
export type CallerContracts = Readonly<Record<string, CallerContract>>;

const PLAIN_JSON: CallerContract = {};

/** Writes inputs and reads outputs by the caller's own contracts, which may be older or newer than the host's. */
export class Payloads {
  readonly #contracts: ReadonlyMap<string, CallerContract>;
  readonly #writers = new Map<CallerContract, (input: unknown) => Written>();
  readonly #decoders = new Map<CallerContract, Decoder>();

  constructor(contracts: CallerContracts) {
    this.#contracts = new Map(Object.entries(contracts));
  }

  write(activity: string, input: unknown): Written {
    const contract = this.#contracts.get(activity) ?? PLAIN_JSON;
    const write = remember(this.#writers, contract, () => compileWriter(contract.input));
    return failingAs('bad-input', `the input of ${activity} cannot be sent`, () =>
      write(withGettersRead(contract.input, input)),
    );
  }

  read(activity: string, text: string): unknown {
    const contract = this.#contracts.get(activity) ?? PLAIN_JSON;
    const decoder = remember(this.#decoders, contract, () =>
      compileDecoder(contract.output, { role: 'output', relay: contract.relay ?? false, widensIntegers: true }),
    );
    const lead = `${activity} ran, but its output does not fit this client, which "riser types" may bring up to date`;
    return failingAs('bad-output', lead, () => decoder.parse(text));
  }
}

function failingAs<Result>(code: FailureCode, lead: string, action: () => Result): Result {
  try {
    return action();
  } catch (error) {
    if (!(error instanceof DecodeError)) throw error;
    throw new CallError({ code, message: `${lead}: ${error.message}`, violations: [...error.violations] });
  }
}
