// The action of `riser contracts suggest`. The host works out the change, and this prints it or writes it.
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import type { HostClient } from '../../client/client.ts';
import { fieldOf, isObject } from '../../common/json.ts';
import { remember } from '../../common/memo.ts';
import { pointerKeys } from '../../common/pointer.ts';
import { formatProblem, Refusal, shortPath } from '../../common/problem.ts';
import { DESCRIPTOR_FILES } from '../../plugins/build/folders.ts';
import type { OverlayAction, PatchOperation, Suggestion, SuggestionNote } from '../../resources/suggestions.ts';
import { EditedText, yamlOf } from '../edit-text.ts';
import { reportFailure } from '../operator.ts';
import { counted, indent, paint, plain, print, printJson } from '../output.ts';

export interface SuggestOptions {
  dir: string;
  write?: boolean;
  json?: boolean;
}

const OWN_OVERLAY = /^suggested(?:-\d+)?\.overlay\.yaml$/;

const LOOKS = {
  added: ['green', '+'],
  'by-hand': ['yellow', '!'],
  breaking: ['red', '✗'],
  left: ['dim', '·'],
} as const;

export async function suggest(client: HostClient, name: string, { dir, write, json }: SuggestOptions): Promise<void> {
  const suggestion = await client.suggest(name).catch((error: unknown) => reportFailure(error, json));
  if (!suggestion) return;
  const { plugin, actions, patch, notes } = suggestion;
  const hasChange = actions.length + patch.length > 0;
  const written = write && hasChange ? save(suggestion, dir) : undefined;
  if (json) return printJson({ ...suggestion, written });

  const printsOverlay = actions.length > 0 && !write;
  if (printsOverlay) print(overlayOf(plugin, actions) + notes.map(commentOn).join(''));
  else if (patch.length > 0 && !write) printJson(patch);
  const lines = [
    ...inOrder(notes).flatMap((note) => noteLines(note, !printsOverlay)),
    summaryOf(suggestion, name, written),
  ];
  process.stderr.write(`${lines.join('\n')}\n`);
}

/** What is added comes last, where a terminal shows it. */
function inOrder(notes: readonly SuggestionNote[]): SuggestionNote[] {
  return Object.keys(LOOKS)
    .reverse()
    .flatMap((outcome) => notes.filter((note) => note.outcome === outcome));
}

function summaryOf({ actions, patch, notes }: Suggestion, name: string, written: string[] | undefined): string {
  if (written?.length === 0) return 'The files have this change already. Run "riser reload" to serve it.';
  if (written) return `Wrote ${written.join(' and ')}. Run "riser reload" to serve the change.`;
  if (actions.length > 0) return 'The gate accepts this overlay. With --write, it is saved and named in the config.';
  const files = [...new Set(patch.map(({ file }) => plain(file)))].join(' and ');
  if (patch.length > 0) return `The gate accepts this JSON Patch for ${files}. With --write, it is applied.`;
  if (notes.some(({ outcome }) => outcome === 'by-hand')) return 'Make the changes marked ! by hand, and reload.';
  const reason = notes.length > 0 ? 'no field can be added' : 'this host has seen nothing that is not declared';
  return `Nothing to suggest for ${plain(name)}: ${reason}.`;
}

function noteLines(note: SuggestionNote, withActions: boolean): string[] {
  const { activity, role, path, count, outcome, actions } = note;
  const [colour, mark] = LOOKS[outcome];
  const headline = `${paint(colour, mark, process.stderr)} ${plain(`${activity} ${role} ${path}`)} (${counted(count, 'time')})`;
  const cure = actions && withActions ? [commented(yamlOf(actions)).trimEnd()] : [];
  return [headline, ...[formatProblem(note), ...cure].map((line) => indent(plain(line), '    '))];
}

function commented(text: string): string {
  return text.replace(/^(?=.)/gm, '# ');
}

function overlayOf(plugin: string, actions: readonly OverlayAction[]): string {
  return yamlOf({
    overlay: '1.0.0',
    info: { title: `Fields seen in the traffic of ${plugin}`, version: '1.0.0' },
    actions,
  });
}

function commentOn({ activity, role, path, message, actions }: SuggestionNote): string {
  if (!actions) return '';
  const about = plain(`${activity} ${role} ${path}: ${message}`).replace(/\s+/g, ' ');
  return `\n${indent(commented(`${about}\n${yamlOf(actions)}`))}`;
}

/** Gives the files that have changed. None is written unless all can be edited. */
function save({ folder, plugin, actions, patch }: Suggestion, dir: string): string[] {
  const own = [resolve(dir, 'plugins', basename(folder)), folder].find((each) => existsSync(each));
  if (own === undefined) {
    const message = `The plugin "${plugin}" is not in ${resolve(dir)}`;
    throw new Refusal([{ message, remedy: 'Run this in the project, or name it with --dir.' }]);
  }
  const textOf = (file: string): string => (existsSync(file) ? readFileSync(file, 'utf8') : '');
  const texts = new Map<string, EditedText>();
  const open = (file: string, text = textOf(file)): EditedText =>
    remember(texts, file, () => new EditedText(file, text));
  if (actions.length > 0) addOverlay(own, plugin, actions, open);
  for (const operation of patch) applyOperation(open(resolve(dirname(dirname(own)), operation.file)), operation);
  const changed = [...texts.values()].filter(({ file, text }) => text !== textOf(file));
  // The overlay is there before the descriptor names it.
  for (const { file, text } of changed.reverse()) writeFileSync(file, text);
  return changed.map(({ file }) => shortPath(file));
}

function applyOperation(text: EditedText, { path, value }: PatchOperation): void {
  const keys = pointerKeys(path);
  if (text.get(keys) === undefined) text.add(keys.slice(0, -1), keys.at(-1), value);
}

/** The actions were made for what all the overlays give, so they go into the last one. */
function addOverlay(
  folder: string,
  plugin: string,
  actions: readonly OverlayAction[],
  open: (file: string, text?: string) => EditedText,
): void {
  const files = DESCRIPTOR_FILES.map((name) => join(folder, name));
  const descriptor = open(files.find((file) => existsSync(file)) ?? files[0]!);
  const named = descriptor.get(['config', 'overlay']);
  const listed = [named ?? []].flat().map(String);
  const last = resolve(folder, listed.at(-1) ?? '');
  if (dirname(last) === folder && OWN_OVERLAY.test(basename(last)) && existsSync(last)) {
    const overlay = open(last);
    const earlier = [overlay.get(['actions']) ?? []].flat() as OverlayAction[];
    for (const action of actions.flatMap((each) => withoutEarlier(each, earlier)))
      overlay.add(['actions'], undefined, action, 'block');
    return;
  }
  let name = 'suggested.overlay.yaml';
  for (let number = 2; existsSync(join(folder, name)); number++) name = `suggested-${number}.overlay.yaml`;
  open(join(folder, name), overlayOf(plugin, actions));
  if (named === undefined) descriptor.add(['config'], 'overlay', name);
  else if (Array.isArray(named)) descriptor.add(['config', 'overlay'], undefined, name);
  else descriptor.set(['config', 'overlay'], listed.length > 0 ? [...listed, name] : name);
}

/** Until a host is reloaded, it suggests again what was written before. */
function withoutEarlier(action: OverlayAction, earlier: readonly OverlayAction[]): OverlayAction[] {
  const same = earlier.filter(
    (each) => each.target === action.target && each['x-riser-file'] === action['x-riser-file'],
  );
  const { properties, parameters } = action.update!;
  if (isObject(properties)) {
    const isNew = (name: string): boolean => same.every(({ update }) => !fieldOf(update?.properties, name));
    const fields = Object.entries(properties).filter(([name]) => isNew(name));
    return fields.length > 0 ? [{ ...action, update: { properties: Object.fromEntries(fields) } }] : [];
  }
  const idOf = (parameter: unknown): string => JSON.stringify([fieldOf(parameter, 'in'), fieldOf(parameter, 'name')]);
  const known = new Set(same.flatMap(({ update }) => [update?.parameters ?? []].flat().map(idOf)));
  const added = (parameters as unknown[]).filter((parameter) => !known.has(idOf(parameter)));
  return added.length > 0 ? [{ ...action, update: { parameters: added } }] : [];
}
