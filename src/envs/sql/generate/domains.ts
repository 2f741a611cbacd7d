// What generated databases are about. No table, column or value of one split appears in another.
import type { Split } from "../../env.ts";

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
  train: `
book, genre: poetry drama fiction essay, chapters price copies / author, country: France Peru Kenya, age awards
employee, role: clerk analyst driver guard, salary overtime vacation_days / office, city: Paris Lima Oslo, desks floors
car, fuel: petrol diesel electric hybrid, mileage top_speed horsepower / dealer, region: north south east, staff revenue
song, style: jazz rock folk blues, duration plays tempo / singer, voice: tenor alto bass, albums concerts
student, major: physics history law biology, credits grade absences / school, sector: public private charter, teachers labs
product, color: red green blue black, stock discount weight / supplier, tier: gold silver bronze, rating trucks
player, position: keeper defender winger striker, goals assists fouls / team, league: premier national amateur, wins losses
movie, format: digital film video tape, budget runtime scenes / director, language: Hindi Polish Greek, prizes projects
patient, blood_type: A B AB O, pulse visits stay_days / doctor, specialty: heart skin bone, experience shifts
dog, breed: beagle poodle boxer collie, height meals walks / shelter, district: central harbor uptown, kennels volunteers
flight, status: delayed landed boarding cancelled, fare passengers delay / airline, hub: Doha Dublin Denver, planes routes
room, view: sea garden street pool, beds nightly_rate area / hotel, brand: budget luxury boutique, stars elevators
course, level: basic advanced expert starter, lessons fee enrolment / tutor, subject: math music chemistry, reviews hourly_pay
ship, cargo: grain coal timber oil, tonnage crew knots / port, ocean: Atlantic Pacific Indian, docks cranes
phone, finish: matte glossy metal glass, battery memory screen_size / maker, market: Asia Europe Africa, patents factories
recipe, meal: lunch dinner breakfast snack, calories cook_time servings / chef, cuisine: Thai Italian Mexican, followers kitchens
game, platform: console mobile desktop arcade, levels downloads score / studio, state: Texas Ohio Utah, designers releases
tree, species: oak pine birch maple, trunk_width rings branches / park, terrain: hilly flat marshy, acres benches
loan, purpose: housing travel study business, amount interest months / bank, network: local global online, tellers assets
article, topic: sports politics science culture, comments shares paragraphs / editor, desk: news opinion features, tenure columns_written
machine, condition: new worn broken repaired, power uptime faults / plant, zone: coastal inland urban, workers output
parcel, priority: express standard economy urgent, postage volume distance / courier, vehicle: van bike scooter, trips tips
camera, mount: fixed zoom prime macro, megapixels shots aperture / shop, mall: Eastgate Westfield Riverside, sales counters
horse, coat: bay grey chestnut roan, races jumps stride / stable, county: Kent Devon Essex, stalls grooms
ticket, severity: minor major critical trivial, replies wait_time reopenings / agent, channel: email chat voice, calls backlog
bridge, design: arch beam truss cable, span lanes toll / builder, trade: civil marine railway, contracts engineers
server, system: Linux Windows Solaris BSD, cores disk_size load / cluster, provider: Nimbus Stratus Cirrus, racks outages
cake, flavor: lemon vanilla cherry mocha, layers slices sugar / baker, shift: morning evening night, ovens helpers`,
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
