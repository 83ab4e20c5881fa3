import type { Box } from "../protocol";
import { overlaps } from "./geometry";

const BAND = 256;

/** Boxes filed by horizontal band, so that a wire or a label looks only at what is near. */
export class Obstacles {
  private bands = new Map<number, { id: string; box: Box }[]>();

  add(id: string, box: Box) {
    for (let band = Math.floor(box[1] / BAND); band * BAND <= box[1] + box[3]; band++) {
      const filed = this.bands.get(band);
      if (filed) filed.push({ id, box });
      else this.bands.set(band, [{ id, box }]);
    }
  }

  between(top: number, bottom: number, ignored: string[] = []): Box[] {
    const found = [];
    for (let band = Math.floor(top / BAND); band * BAND <= bottom; band++) {
      for (const { id, box } of this.bands.get(band) ?? []) {
        if (box[1] < bottom && box[1] + box[3] > top && !ignored.includes(id)) found.push(box);
      }
    }
    return found;
  }

  meets(box: Box, ignored: string[] = []) {
    return this.between(box[1], box[1] + box[3], ignored).some((other) => overlaps(box, other));
  }
}
