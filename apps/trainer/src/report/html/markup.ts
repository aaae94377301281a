const ENTITIES: Readonly<Record<string, string>> = {
  '&': '&amp;',
  '<': '&lt;',
  '>': '&gt;',
  '"': '&quot;',
  "'": '&#39;',
};

/** Text that is known to be markup. */
export class Markup {
  constructor(readonly text: string) {}
}

/** What a template can hold. `false` is nothing, so that a part can be conditional. */
export type Content = Markup | string | number | false | readonly Content[];

function render(content: Content): string {
  if (content instanceof Markup) return content.text;
  if (content === false) return '';
  if (typeof content === 'object') return content.map(render).join('');
  return String(content).replace(/[&<>"']/g, (character) => ENTITIES[character]);
}

/** A template in which every value is escaped, unless it is markup already. */
export function html(literals: TemplateStringsArray, ...values: readonly Content[]): Markup {
  return new Markup(String.raw({ raw: literals }, ...values.map(render)));
}

/** A table that scrolls sideways on a narrow screen. Each row's first cell is its heading. */
export function table(head: readonly Content[], rows: readonly (readonly Content[])[]): Markup {
  const row = ([first, ...rest]: readonly Content[]): Markup =>
    html`<tr><th scope="row">${first}</th>${rest.map((cell) => html`<td>${cell}</td>`)}</tr>`;
  return html`<div class="table"><table>
    <thead><tr>${head.map((cell) => html`<th scope="col">${cell}</th>`)}</tr></thead>
    <tbody>${rows.map(row)}</tbody>
  </table></div>`;
}

/** A small label, in green if it is good news. */
export function badge(text: string, good: boolean): Markup {
  return html`<span class="badge${good && ' good'}">${text}</span>`;
}

/** A section that opens and closes. */
export function panel(title: Content, aside: Content, open: boolean, body: Content): Markup {
  return html`<details${open && ' open'}>
    <summary><strong>${title}</strong><span>${aside}</span></summary>
    <div class="panel">${body}</div>
  </details>`;
}
