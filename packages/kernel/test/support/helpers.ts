// What kernels in other files import.
export const CONFIG = { limits: { speed: 0.5 }, label: new Map() };

export const clamp = (x, limit) => Math.min(Math.max(x, -limit), limit);

export class Spring {
  constructor(stiffness) {
    this.stiffness = stiffness;
  }

  get energy() {
    return this.stiffness / 2;
  }

  force(x) {
    return -this.stiffness * clamp(x, this.energy);
  }
}
