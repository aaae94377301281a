export async function tree({ use, device, library }) {
  const tree = use(library.SumTree, device, { capacity: 70, seed: 1, trackMinimum: true });
  const indices = device.from(Int32Array.of(0, 69, 3, 3, 40));
  const values = device.from(Float32Array.of(1, 2, 0, 4, 5));
  use(tree, 'rebuild', device.from(new Float32Array(70).fill(1)));
  use(tree, 'set', indices, values);
  use(tree, 'get', indices, values);
  use(tree, 'find', values, indices);
  use(tree, 'sample', indices, { stratified: true, priorities: values });
  use(tree, 'writeTotal', device.tensor('f64', [1]));
  use(tree, 'writeMinimum', device.tensor('f64', [1]));
  await use(tree, 'total');
  for (const method of ['totalSync', 'state', 'afterRestore']) use(tree, method);
}
