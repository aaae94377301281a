import type { Importance } from '../../evaluate/results.ts';
import { USER_GROUP } from '../../features/selection.ts';
import { fineDecimal, list, plural } from '../../format.ts';
import { type Content, html, type Markup, panel, table } from './markup.ts';

const TOP_FEATURES = 12;

/** A loss of AUC, and a bar for it on a scale that ends at `largest`. */
function lossCells(aucLoss: number, largest: number): Content[] {
  const share = largest > 0 ? Math.max(aucLoss, 0) / largest : 0;
  return [
    fineDecimal(aucLoss),
    html`<svg class="scale" height="12" aria-hidden="true"><line class="range" x1="0" x2="${(100 * share).toFixed(1)}%" y1="6" y2="6"/></svg>`,
  ];
}

/** Which features and groups matter. */
export function renderImportance({ rows, groups, features }: Importance): Markup {
  const featureTable = (shown: Importance['features']): Markup =>
    table(
      ['Feature', 'Group', 'AUC lost', ''],
      shown.map(({ name, group, aucLoss }) => [name, group, ...lossCells(aucLoss, features[0].aucLoss)]),
    );
  const groupRows = groups.map(({ name, aucLoss }) => [
    name,
    features.filter(({ group }) => group === name).length,
    ...lossCells(aucLoss, groups[0].aucLoss),
  ]);
  const constant = features.filter((feature) => feature.deviation === 0).map(({ name }) => name);
  return html`<section id="features">
    <h2>Features</h2>
    <p class="note">Each figure is the AUC that is lost, on average over the horizons, when a feature or a whole group is
      given the values that it had at another time. It is measured on ${plural(rows, 'validation row')}. Features that say the
      same thing cover for each other, so a group can matter although none of its features does.</p>
    ${table(['Group', 'Features', 'AUC lost', ''], groupRows)}
    <h3>The leading features</h3>
    ${featureTable(features.filter(({ group }, rank) => rank < TOP_FEATURES || group === USER_GROUP))}
    ${constant.length > 0 && html`<p class="note">These never vary in the training rows, and so tell nothing: ${list(constant)}.</p>`}
    ${panel('All features', plural(features.length, 'feature'), false, featureTable(features))}
  </section>`;
}
