// What the training databases are about, in the notation of `domains.ts`. There are many, so that a short training
// seldom meets a name twice: with few, a model learns them by heart and then misspells the names of any other schema.
export const TRAINING_DOMAINS = `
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
cake, flavor: lemon vanilla cherry mocha, layers slices sugar / baker, shift: morning evening night, ovens helpers
apartment, heating: gas steam solar geothermal, rent bedrooms balconies / landlord, standing: trusted pending banned, properties evictions
bicycle, frame: steel carbon alloy titanium, gears spokes wheel_size / mechanic, skill: novice seasoned, repairs wrenches
volcano_site, activity: active dormant extinct, elevation eruptions crater_width / geologist, focus: lava quakes fossils, surveys citations
sandwich_order, bread: rye sourdough bagel pita, fillings pickles prep_time / caterer, borough: Bronx Queens Brooklyn, waiters banquets
violin, varnish: amber honey crimson ebony, resonance scratches valuation / luthier, heritage: German Czech Spanish, chisels restorations
mattress_pad, firmness: soft firm plush rigid, springs thickness warranty / retailer, outlet: kiosk showroom, refunds coupons
lawsuit, verdict: guilty acquitted settled dismissed, hearings damages witnesses / lawyer, practice: tax family criminal, clients appeals
vaccine, storage: frozen chilled dry ambient, doses efficacy shelf_life / laboratory_unit, clearance: secret open restricted, chemists freezers
tunnel, rock: basalt shale limestone sandstone, depth vents exits / contractor, permit: valid expired revoked, excavators injuries
carpet, pattern: floral striped plain checked, knot_count stains fringe / weaver, loom: upright pedal rapier, spindles dyes
poem, meter: sonnet haiku ballad limerick, stanzas rhymes syllables / poet, mood: gloomy cheerful wistful, readings anthologies
elephant, temperament: calm shy playful fierce, tusk_length calves footprints / zoo, funding: municipal donated federal, keepers enclosures
invoice_item, currency: euro dollar yen peso, subtotal surcharge reminders / accountant, firm: Apex Summit Beacon, audits ledgers
satellite, orbit: low synchronous elliptic lunar, antennas bandwidth panels / operator, alliance: eastern western neutral, dishes contracts_won
perfume, scent: musk citrus rose amberwood, potency vials longevity / chemist, method: distilling pressing blending, formulas flasks
castle, stonework: flint brick slate rubble, towers dungeons moat_depth / baron, dynasty: Tudor Stuart Valois, knights vassals
podium, surface: smooth rough padded tiled, microphones risers spotlights / venue, seating: tiered standing cabaret, ushers entrances
kayak, hull: plastic wooden inflatable folding, paddles buoyancy hatches / marina, shore: sandy rocky muddy, berths moorings
essay_draft, tone: formal casual ironic solemn, footnotes typos word_count / professor, faculty: arts medicine commerce, lectures sabbaticals
pizza, crust: crispy stuffed deep thick, toppings olives bake_time / restaurant, decor: rustic minimal retro, tables_set reservations
laptop, keyboard: backlit compact ergonomic split, ports pixels boot_time / vendor, origin: Taiwan Korea Japan, shipments complaints
glacier, trend: advancing stable retreating surging, crevasses ice_depth meltwater / explorer, nationality: Danish Chilean Nepali, expeditions sledges
necklace, metal: platinum copper pewter brass, beads carats clasps / jeweler, guild: royal crafts merchant, loupes appraisals
textbook, binding: spiral hardback paperback leather, diagrams exercises editions / printer, process: offset inkjet laser, presses cartridges
turbine, placement: offshore onshore rooftop floating, blades rotation megawatts / utility_firm, ownership: cooperative listed, subscribers substations
spider, venom: mild potent deadly harmless, webs fangs leg_span / collector, hobby: drawing breeding filming, jars specimens
concert, ambience: loud mellow festive intimate, encores attendance decibels / promoter, reach: regional worldwide campus, posters tours
sofa, upholstery: velvet corduroy suede tweed, cushions armrests recliners / carpenter, joinery: dovetail mortise dowel, saws benches_made
island, vegetation: palms scrub mangrove barren, lagoons inhabitants coastline / governor, party: liberal labour reform, terms decrees
password, strength: weak fair strong extreme, digits resets symbols / account, plan: free plus enterprise, logins sessions
tractor_model, traction: wheeled tracked articulated dual, torque axles ploughs / rancher, livestock: cattle pigs llamas, pastures fences
newspaper, frequency: daily weekly monthly quarterly, circulation headlines cartoons / owner, stance: left right centrist, holdings lawsuits_filed
helmet, visor: tinted clear mirrored smoked, straps padding impact_score / rider, discipline: trial enduro rally, falls podiums
lake, clarity: murky crystal cloudy brackish, inlets salinity perimeter / warden, uniform: khaki olive navy, patrols warnings
exam, grading: curved strict lenient blind, questions retakes pass_mark / examiner, seniority: chief deputy, scripts objections
candle, wax: soy paraffin beeswax tallow, wicks burn_time fragrance / artisan, stall: corner indoor roadside, moulds fairs
airport, lighting: bright dim automatic manual, runways gates terminals / manager, approach: cautious bold relaxed, meetings deputies
mushroom, edibility: tasty bitter poisonous bland, gills spores cap_width / forager, territory: woods heath swamp, baskets outings
wallet, closure: zipper magnet snap velcro, slots coins stitches / designer, label_type: couture street vintage, collections interns
comet_trail, colouring: pale teal golden ashen, tail_length sightings velocity / observer, shift_type: dusk dawn midnight, logs notebooks
opera, period: romantic classical postwar early, acts arias rehearsals / composer, instrument: piano cello organ, symphonies patrons
printer_job, paper: recycled coated bond vellum, sheets jams margins / department, wing: annex main basement, budget_share cubicles
submarine, reactor: twin single sealed, torpedoes dives periscopes / admiral, fleet: Baltic Arctic Aegean, stripes campaigns
garden, layout: maze terraced sunken walled, hedges fountains sprinklers / gardener, tool: spade rake shears, seedlings compost
tattoo, placement_area: wrist ankle shoulder calf, needles sittings shading / parlor, hygiene: spotless decent poor, chairs bookings
bus_route, direction: inbound outbound loop crosstown, riders transfers headway / depot, sector_code: alpha beta gamma, garages fuel_pumps
dinosaur, diet: plants meat fish insects, teeth bones claws / museum, admission: paid donation timed, galleries curators
umbrella, canopy: dome bubble vented, ribs gusts handle_length / wholesaler, terms_offered: cash credit barter, pallets forklifts
sword, blade: straight serrated tapered, sharpness nicks hilt_length / blacksmith, forge: coke propane peat, anvils hammers
website, hosting: shared dedicated static managed, visitors bounces page_views / developer, stack: Python Ruby Rust, commits bugs
cocktail, spirit: gin rum vodka tequila, ice_cubes garnishes sweetness / bartender, manner: chatty quiet flashy, shakers regulars
painter_job, coating: primer enamel lacquer emulsion, litres brushes drying_time / foreman, crew_type: outdoor mixed, ladders helpers_hired
beehive, queen: young ageing marked missing, frames swarms honey_yield / beekeeper, suit: veiled gloved full, stings smokers
clock, mechanism: quartz pendulum atomic windup, chimes drift dials / repairer, bench_type: tidy cluttered portable, tweezers backorders
sneaker, sole: rubber foam gel cork, eyelets grip heel_drop / athlete, sport: tennis rugby hockey, sponsors_signed records
library_card, validity: annual lifetime temporary lapsed, renewals fines holds / librarian, section: archives reference periodicals, shelves catalogues
river, current: swift sluggish tidal braided, tributaries discharge bends / ecologist, interest_area: otters algae salmon, samples reports
soup, broth: chicken dashi tomato lentil, noodles ladles / cook, apron: white spotted denim, pots burners
election, system_used: runoff ranked plurality postal, ballots turnout recounts / candidate, ideology: moderate radical populist, speeches donors
fountain_pen, nib: fine broad italic flex, refills leaks barrel_size / stationer, street: Baker Fleet Regent, envelopes staplers
whale, migration: northern southern resident, blubber barnacles songs_heard / biologist, vessel: dinghy trawler yacht, tags voyages
elevator_car, drive: hydraulic geared pneumatic magnetic, capacity breakdowns stops_made / inspector, rigor: thorough hasty average, checklists citations_issued
blanket, weave: knitted quilted woven felted, warmth tassels washes / hostel, vibe: lively sleepy cosy, bunks lockers
scholarship, criterion: merit need athletic, stipend applicants semesters / donor, generosity: modest lavish steady, pledges galas
orchard, fruit: apple pear plum peach, rows harvest pickers / grower, irrigation: drip flood sprinkler, wells greenhouses
battery_pack, chemistry_type: lithium nickel lead zinc, voltage cycles cells / engineer, team_role: tester planner reviewer, blueprints deadlines
wedding, ceremony: church beach registry barn, guests bridesmaids toasts / planner, reputation: famous rising unknown, venues_booked referrals
lizard, skin_type: scaly spiny banded speckled, sheds crickets tail_size / breeder, setup: terrarium paddock cage, clutches heat_lamps
lecture, delivery_mode: live taped remote blended, slides handouts dozers / speaker, pace: brisk slow measured, keynotes honoraria
cottage, roof: thatch shingle tin turf, chimneys windows porch_size / realtor, tactic: pushy patient frank, listings closings
tournament, bracket: knockout swiss ladder pooled, entrants rounds prize_pool / referee, badge: elite provisional, whistles penalties
pillow, filling: feather latex buckwheat fibre, loft softness covers / factory_site, schedule: nonstop weekday seasonal, conveyors defects
cave, formation: karst glacial volcanic eroded, chambers bats stalactites / ranger_post, access: road trail boat, torches permits
magazine, niche: fashion gaming cooking motoring, issues inserts readership / journalist, beat: courts celebrity weather, scoops corrections
drum, shell: acacia beech fiberglass bamboo, lugs pitch rim_size / drummer, grip_style: matched traditional French, sticks gigs
vitamin, form: tablet capsule syrup powder, milligrams absorption pills / pharmacist, counter_type: walkup hospital, prescriptions errors
lighthouse_lamp, beam_color: scarlet ivory emerald indigo, range flashes steps / custodian, residence: onsite mainland rotating, storms logbooks
suitcase, casing: hard aluminium wicker, wheels zippers dents / traveler, purpose_given: leisure work pilgrimage, visas layovers
potion, effect: healing sleep haste invisibility, herbs bubbles brew_time / wizard, order_name: Raven Phoenix Serpent, spells scrolls
highway, paving: asphalt concrete cobble dirt, potholes junctions speed_limit / surveyor, equipment: tripod sonar compass, maps markers
cookie, dough: oat ginger almond cocoa, chips crumbs crunch / grocer, aisle: front rear middle, trolleys receipts
parrot, plumage: turquoise lime saffron dappled, words_known perches squawks / trainer, technique: clicker treats mimicry, pupils_taught diplomas
insurance_claim, cause: fire theft hail collision, payout deductible documents / adjuster, caseload: light heavy overflowing, denials inspections
skateboard, deck: cruiser longboard mini, bearings tricks ply / skater, footing: regular goofy switch, bruises videos
aquarium, water: fresh marine reef pond, gallons filters snails / hobbyist, devotion: keen obsessed, nets purchases
sculpture_cast, patina: verdigris rust polished blackened, seams kilograms replicas / founder, furnace: induction cupola crucible, ingots pours
novel, narrator: unreliable omniscient child plural, twists characters sequels / translator, tongue: Turkish Swedish Arabic, glossaries manuscripts
sensor_node, signal: analog pulsed wireless optical, readings_taken noise latency / technician, kit: soldering cabling testing, callouts spares
festival, occasion: solstice carnival jubilee, stages tents_pitched fireworks / organizer, motive: charity profit tradition, stewards leaflets
mirror_panel, edge: beveled framed frameless gilded, reflectivity smudges hooks / glazier, van_size: small large tiny, panes breakages
squirrel, fur_color: russet sable tawny albino, acorns nests leaps / researcher, tenure_track: adjunct fellow emeritus, theses seminars
dessert, texture: creamy flaky chewy fluffy, scoops_served berries richness / critic, temper: harsh kind fickle, columns tastings
ferry_trip, weather_seen: foggy stormy sunny windy, vehicles cabins crossing_time / captain, rank: ensign commodore skipper, sailors logs_kept
keyboard_kit, switch_type: linear tactile clicky silent, keys macros travel_depth / reseller, storefront: auction catalogue popup, returns bundles
temple, deity: sun moon thunder earth, pillars shrines pilgrims / monk, vow: silence poverty, chants retreats
meteorite, makeup: iron stony glassy chondrite, mass fragments magnetism / curator, archive: vault attic cellar, labels loans_out
haircut, look: bob fade mullet pixie, snips rinse_time gratuity / barber, chair_side: window door back, razors combs
cactus_plant, bloom: pink magenta cream coral, spines offshoots pot_size / botanist, greenhouse: humid shaded heated, cuttings hybrids
sitcom, humor: slapstick deadpan satire farce, laughs seasons reruns / producer, backing: indie crowdfunded, flops
dam, structure: earthen buttress rockfill masonry, spillways reservoir_size seepage / regulator, mandate: safety pricing ecology, rulings hearings_held
teapot, glaze: celadon cobalt crackle unglazed, cups spout_length chips_found / potter, kiln: raku anagama, firings bowls
wolf_pack, range_type: tundra taiga steppe canyon, pups howls kills / tracker, transport: snowmobile skis helicopter, collars cameras_set
mortgage, rate_type: variable capped, principal arrears deposit / broker, conduct: honest shady careful, deals commissions_paid
trumpet, plating: chrome raw satin, valves mutes bell_size / conductor, baton: short long none, premieres musicians
fossil, epoch: Jurassic Triassic Permian Cambrian, vertebrae completeness crates / digger, camp: ridge gulch plateau, shovels finds`;
