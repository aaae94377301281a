// Asks V8 what JavaScript cannot: the variables that a function closes over, and where it was written. The
// session is inside the process and opens no port.
import type { Debugger, Runtime, Session } from 'node:inspector';
import { createRequire } from 'node:module';

const MAILBOX = Symbol.for('warpline.kernel.mailbox');
const MAILBOX_EXPRESSION = `globalThis[Symbol.for('${MAILBOX.description}')]`;

/** Returns undefined where Node was built without the inspector, or its permission model forbids it. */
function connect(): Session | undefined {
  try {
    const inspector: typeof import('node:inspector') = createRequire(process.execPath)('node:inspector');
    const session = new inspector.Session();
    session.connect();
    return session;
  } catch {
    return undefined;
  }
}

// A session in the same thread answers before `post` returns.
function ask<Answer>(session: Session, method: string, parameters: object = {}): Answer {
  let answer: Answer | undefined;
  session.post(method, parameters, (_, result) => {
    answer = result as Answer;
  });
  return answer as Answer;
}

type Use<Result> = (session: Session, property: Runtime.RemoteObject, mailbox: { value: unknown }) => Result;

/**
 * The protocol passes only descriptions of objects, so the objects themselves go through a global mailbox.
 */
function withInternalProperty<Result>(target: unknown, name: string, use: Use<Result>): Result | undefined {
  const session = connect();
  if (!session) return undefined;
  const mailbox = { value: target };
  Reflect.set(globalThis, MAILBOX, mailbox);
  try {
    const expression = `${MAILBOX_EXPRESSION}.value`;
    const { result } = ask<Runtime.EvaluateReturnType>(session, 'Runtime.evaluate', { expression });
    const found = ask<Runtime.GetPropertiesReturnType | undefined>(session, 'Runtime.getProperties', {
      objectId: result.objectId,
      ownProperties: true,
    });
    const property = found?.internalProperties?.find((candidate) => candidate.name === name)?.value;
    return property && use(session, property, mailbox);
  } finally {
    Reflect.deleteProperty(globalThis, MAILBOX);
    session.disconnect();
  }
}

/** The scopes around a function, from the innermost to the global one, each as an object of its variables. */
export function scopesOf(target: unknown): object[] | undefined {
  return withInternalProperty(target, '[[Scopes]]', (session, { objectId }, mailbox) => {
    const functionDeclaration = `function () { ${MAILBOX_EXPRESSION}.value = Array.from(this, (scope) => scope.object); }`;
    ask(session, 'Runtime.callFunctionOn', { objectId, functionDeclaration });
    return mailbox.value as object[];
  });
}

/** Where a function's parameter list begins. Lines and columns count from 0. */
export interface Origin {
  readonly url: string;
  readonly sourceMapUrl?: string;
  readonly line: number;
  readonly column: number;
}

/** This is slow, so it is only for error messages. */
export function originOf(target: unknown): Origin | undefined {
  return withInternalProperty(target, '[[FunctionLocation]]', (session, { value }) => {
    const { scriptId, lineNumber: line, columnNumber: column = 0 }: Debugger.Location = value;
    let origin: Origin | undefined;
    session.on('Debugger.scriptParsed', ({ params }) => {
      if (params.scriptId === scriptId)
        origin = { url: params.url, sourceMapUrl: params.sourceMapURL, line, column };
    });
    ask(session, 'Debugger.enable');
    return origin;
  });
}
