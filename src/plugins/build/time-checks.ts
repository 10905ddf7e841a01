// The SDK stops workflow code that does not yield by terminating its script. When that happens after an `await`, Node
// finds its stack of async contexts out of step, and ends the whole process. So a host's workers have no such limit, and
// the code checks the time itself: at each turn of a loop and at each call of a function, which is how anything lasts.
import { type BlockStatement, type Function as FunctionNode, parse, type Statement } from 'acorn';
import { simple as walk } from 'acorn-walk';

/** The name by which the code calls the check. */
export const CHECK = '$riserCheck';

/** No line is added, and blocks get their check at the end of a line, so the code's source map still serves. */
export function withTimeChecks(code: string): string {
  const insertions: [position: number, text: string][] = [];
  const checkLoop = ({ body }: { body: Statement }): void => {
    insertions.push([body.start, `if (${CHECK}()); else `]);
  };
  const checkFunction = ({ body }: FunctionNode): void => {
    if (body.type === 'BlockStatement') insertions.push([afterDirectives(body), `;${CHECK}();`]);
    else insertions.push([body.start, `(${CHECK}(), `], [body.end, ')']);
  };
  walk(parse(code, { ecmaVersion: 'latest' }), {
    ForStatement: checkLoop,
    ForInStatement: checkLoop,
    ForOfStatement: checkLoop,
    WhileStatement: checkLoop,
    DoWhileStatement: checkLoop,
    Function: checkFunction,
  });

  let done = 0;
  const pieces = insertions
    .sort(([a], [b]) => a - b)
    .map(([position, text]) => code.slice(done, (done = position)) + text);
  return pieces.join('') + code.slice(done);
}

function afterDirectives({ start, body }: BlockStatement): number {
  return body.findLast((statement) => 'directive' in statement)?.end ?? start + 1;
}
