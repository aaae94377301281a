// Reads the list of compiled images that nvcc embeds in a binary, as `cuobjdump --list-elf --list-ptx` would.

const MAGIC = 0xba55ed50;
// Marks code such as sm_90a, which only that very architecture runs.
const SPECIFIC = 1 << 20;
const KINDS = { 1: 'compute', 2: 'sm' };

/** For each CUDA source file in a `.nv_fatbin` section, its images: `sm_90` is machine code, `compute_90` PTX. */
export function imagesPerFile(section: Buffer): string[][] {
  const files = [];
  for (let start = 0; start < section.length; ) {
    if (section.readUInt32LE(start) !== MAGIC) throw new Error(`No fat binary starts at byte ${start}`);
    let entry = start + section.readUInt16LE(start + 6);
    const end = entry + Number(section.readBigUInt64LE(start + 8));
    const images = [];
    while (entry < end) {
      const suffix = section.readUInt32LE(entry + 40) & SPECIFIC ? 'a' : '';
      images.push(`${KINDS[section.readUInt16LE(entry)]}_${section.readUInt32LE(entry + 28)}${suffix}`);
      entry += section.readUInt32LE(entry + 4) + Number(section.readBigUInt64LE(entry + 8));
    }
    files.push(images);
    start = Math.ceil(end / 8) * 8;
  }
  return files;
}
