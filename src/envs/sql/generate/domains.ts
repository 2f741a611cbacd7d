// What generated databases are about. No table, column or value of one split appears in another.
import type { Split } from "../../env.ts";
import { TRAINING_DOMAINS } from "./training-domains.ts";

export interface Category {
  column: string;
  values: string[];
}

/** A kind of thing, with a table of its own. */
export interface Entity {
  noun: string;
  category: Category;
  numbers: string[];
}

/** Each item belongs to one owner. */
export interface Domain {
  item: Entity;
  owner: Entity;
}

// An entity is `noun, category: its values, number columns`. A slash parts the item from its owner.
const LINES: Record<Split, string> = {
  train: TRAINING_DOMAINS,
  validation: `
statue, material: marble granite clay plaster, tons cracks pedestal_size / sculptor, era: ancient medieval modern, pupils commissions
rocket, propellant: solid liquid ion nuclear, thrust payload launches / spaceport, climate: arid tropical polar, pads hangars
tent, fabric: nylon canvas cotton mesh, poles pegs sleepers / campsite, setting: forest lakeside desert, showers fire_pits
wine, grape: merlot malbec shiraz riesling, acidity bottles tannin / vineyard, soil: chalk loam gravel, hectares barrels
robot, job: welding sorting cleaning lifting, arms sensors charge_time / inventor, degree: bachelor master doctorate, grants prototypes
podcast, theme: comedy crime health money, episodes listeners adverts / host, accent: Irish Scottish Welsh, interviews sponsors`,
  test: `
painting, medium: acrylic pastel ink charcoal, width frame_cost viewers / artist, movement: cubism realism baroque, exhibitions sketches
train, service: freight sleeper commuter shuttle, carriages stops seats / station, line: circle coast valley, tracks kiosks
bird, habitat: wetland cliff meadow jungle, wingspan eggs lifespan / reserve, province: Quebec Ontario Alberta, rangers trails
guitar, wood: spruce cedar mahogany walnut, frets strings neck_length / workshop, town: Cremona Toledo Bristol, apprentices orders
cheese, milk: cow goat sheep buffalo, fat salt ripening_days / farm, landscape: alpine prairie moorland, barns tractors
lamp, bulb: halogen neon led sodium, watts brightness cord_length / importer, continent: America Oceania Antarctica, warehouses invoices
puzzle, shape: square round oval star, pieces hints solve_time / publisher, audience: children teens adults, catalogs imprints
runner, event: sprint relay marathon hurdles, medals laps best_time / club, division: junior senior veteran, members trophies
drone, mission: survey rescue delivery mapping, altitude rotors flight_range / pilot, licence: trainee commercial military, hours crashes
jacket, lining: fleece wool silk fur, pockets buttons sleeve_length / tailor, quarter: Soho Chelsea Camden, customers fittings
flower, season: spring summer autumn winter, petals seeds stem_length / florist, village: Ashby Milton Newton, bouquets deliveries
telescope, optics: mirror lens radio infrared, diameter magnification observations / astronomer, field: planets comets galaxies, papers discoveries`,
};

function entityOf(text: string): Entity {
  const [noun, column, values, numbers] = text.split(/[,:] /) as [string, string, string, string];
  return { noun, category: { column, values: values.split(" ") }, numbers: numbers.split(" ") };
}

export function domainsOf(split: Split): Domain[] {
  return LINES[split]
    .trim()
    .split("\n")
    .map((line) => {
      const [item, owner] = line.split(" / ").map(entityOf) as [Entity, Entity];
      return { item, owner };
    });
}
