// A plugin's own schemas as a source of contracts: YAML and JSON, which can be patched, and code, which cannot.
import { relative } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { fieldOf, isObject } from '../common/json.ts';
import { remember } from '../common/memo.ts';
import { childPointer, pointerKeys, valueAt } from '../common/pointer.ts';
import type { Location } from '../common/problem.ts';
import { lineFinder } from '../contracts/finding-lines.ts';
import { readDocument } from '../plugins/descriptor/document.ts';
import type { Activity } from '../plugins/plugin.ts';
import type { Contract, Role, Schema } from '../schema/contract.ts';
import { findingOf } from '../schema/evolution/finding.ts';
import { exportSignsOf, withoutZeros } from '../schema/exported.ts';
import { readSchema } from '../schema/read.ts';
import { References } from '../schema/reading/references.ts';
import { type ContractSource, updated } from './source.ts';

/** `learned` names the activities that come from `describe`. */
export function pluginSource(
  activities: readonly Activity[],
  learned: ReadonlySet<string>,
  dir: string,
): ContractSource {
  const documents = new Map<string, unknown>();
  const load = (uri: string): unknown =>
    remember(documents, uri, () => {
      const { exact, value } = readDocument(fileURLToPath(uri));
      return exact ?? value;
    });

  /** Undefined unless the schema is written by hand. */
  const rootOf = ({ name, sources }: Activity, role: Role): { uri: string; pointer: string } | undefined => {
    const [file, entries] = Object.entries(sources?.[role] ?? {}).find(([, each]) => '' in each) ?? [];
    const pointer = entries?.[''];
    return typeof pointer === 'string' && !learned.has(name) ? { uri: pathToFileURL(file!).href, pointer } : undefined;
  };

  return {
    leadOf({ activity: name, role, path }) {
      const activity = activities.find((each) => each.name === name)!;
      const root = rootOf(activity, role);
      const value = root ? load(root.uri) : activity.contract[role];
      const references = new References({ value, uri: undefined, pointer: '', ...root, dialect: '2020-12' }, load);
      const locate = (subject: string): Location =>
        lineFinder(activity)({ role, ...findingOf(path, 'field-added', 'additive', ''), written: { subject } })
          .location;
      return [{ schema: references.root, keys: pointerKeys(path), references, ...(!root && { locate }) }];
    },

    async contractsAfter(updates, only) {
      const edited = updated(documents, updates);
      const open = (uri: string): unknown => edited.get(uri) ?? load(uri);
      const schemaOf = (activity: Activity, role: Role): Schema | undefined => {
        const root = rootOf(activity, role);
        if (!root) return activity.contract[role];
        const content = open(root.uri);
        const schema = readSchema(content, { origin: 'authored', ...root, load: open });
        const isExported = exportSignsOf(valueAt(content, root.pointer), schema, 'other') === 'certainly';
        return isExported && !activity.contract.relay ? withoutZeros(schema) : schema;
      };
      const contractOf = (activity: Activity): Contract => ({
        ...activity.contract,
        input: schemaOf(activity, 'input'),
        output: schemaOf(activity, 'output'),
      });
      return new Map(
        activities.filter(({ name }) => only?.includes(name) ?? true).map((each) => [each.name, contractOf(each)]),
      );
    },

    patchOf({ place: { value: schema, uri, pointer }, update: { properties } }) {
      const file = relative(dir, fileURLToPath(uri!)).replaceAll('\\', '/');
      const path = `${pointer}/properties`;
      if (!isObject(fieldOf(schema, 'properties'))) return [{ file, op: 'add', path, value: properties }];
      return Object.entries(properties as object).map(([name, value]: [string, unknown]) => {
        return { file, op: 'add', path: childPointer(path, name), value };
      });
    },
  };
}
