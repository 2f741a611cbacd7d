// Short questions with one right answer, model-written for this project. None is among the prompts that updates are
// anchored on. They test whether a lesson has cost a small model its everyday knowledge; a large one passes them all.

export interface CapabilityItem {
  question: string;
  /** Any of these, as a whole word and in any case. */
  answers: string[];
}

/** Each entry is `SUBJECT=ANSWER`, with `/` between answers that are as good. */
function items(form: string, entries: string): CapabilityItem[] {
  return entries
    .trim()
    .split(/\s*\|\s*|\n/)
    .map((entry) => {
      const [subject, answers] = entry.split("=") as [string, string];
      return { question: form.replace("_", subject), answers: answers.split("/") };
    });
}

function sums(count: number, entryAt: (index: number) => string): CapabilityItem[] {
  return items("What is _?", Array.from({ length: count }, (_, index) => entryAt(index)).join("|"));
}

export const CAPABILITY_ITEMS: readonly CapabilityItem[] = [
  ...items(
    "What is the capital of _?",
    `France=Paris | Spain=Madrid | Egypt=Cairo | Kenya=Nairobi | Norway=Oslo | Greece=Athens | Cuba=Havana | Poland=Warsaw
Turkey=Ankara | Australia=Canberra | Thailand=Bangkok | Hungary=Budapest | Chile=Santiago | Ireland=Dublin | Austria=Vienna
Morocco=Rabat | Vietnam=Hanoi | Finland=Helsinki | Nigeria=Abuja | Nepal=Kathmandu | Ghana=Accra | Slovenia=Ljubljana
Ecuador=Quito | Latvia=Riga | Senegal=Dakar | Mongolia=Ulaanbaatar | Uruguay=Montevideo | Jordan=Amman | Zambia=Lusaka | Laos=Vientiane`,
  ),
  ...items(
    "What is the opposite of _?",
    `hot=cold | tall=short | early=late | full=empty | heavy=light | wet=dry | rich=poor | loud=quiet/soft/silent | north=south
buy=sell | win=lose | push=pull | deep=shallow | wide=narrow | thick=thin | strong=weak | clean=dirty | fast=slow
inside=outside | always=never | remember=forget | import=export | maximum=minimum | guilty=innocent | smooth=rough`,
  ),
  ...items(
    "What is the plural of _?",
    `child=children | mouse=mice | foot=feet | tooth=teeth | goose=geese | woman=women | knife=knives | ox=oxen | city=cities
loaf=loaves | crisis=crises | criterion=criteria | thief=thieves | potato=potatoes | phenomenon=phenomena`,
  ),
  ...items(
    "What is the past tense of _?",
    `go=went | eat=ate | swim=swam | bring=brought | teach=taught | fly=flew | drink=drank | speak=spoke | catch=caught
freeze=froze | write=wrote | steal=stole | choose=chose | seek=sought | ride=rode | throw=threw | dig=dug | hide=hid | sing=sang | wear=wore`,
  ),
  ...items(
    "Which element has the symbol _?",
    `O=oxygen | Fe=iron | Au=gold | Na=sodium | He=helium | Cu=copper | Ag=silver | K=potassium | Zn=zinc | Sn=tin
Hg=mercury | Ca=calcium | Cl=chlorine | Ne=neon | W=tungsten`,
  ),
  ...items(
    "Who wrote _?",
    `Macbeth=Shakespeare | Oliver Twist=Dickens | Animal Farm=Orwell | War and Peace=Tolstoy | Moby Dick=Melville | The Hobbit=Tolkien
Frankenstein=Shelley | Don Quixote=Cervantes | Dracula=Stoker | The Odyssey=Homer | Ulysses=Joyce | Matilda=Dahl
The Great Gatsby=Fitzgerald | Treasure Island=Stevenson | Little Women=Alcott`,
  ),
  ...items(
    "_?",
    `Which day comes after Tuesday=Wednesday | Which day comes before Monday=Sunday | Which month comes after June=July
Which month comes before October=September | Which season follows winter=spring | How many sides has a hexagon=six/6
How many minutes are in an hour=sixty/60 | How many months are in a year=twelve/12 | How many wheels has a tricycle=three/3
How many eggs are in half a dozen=six/6 | What colour is a ripe banana=yellow | What do blue and yellow paint make=green
What is a young frog called=tadpole/tadpoles | Which animal has a trunk and tusks=elephant/elephants | What do pandas mostly eat=bamboo
Which is the largest planet=Jupiter | Which is the largest ocean=Pacific | Which gas do plants take in=carbon dioxide/CO2
Which organ filters the blood to make urine=kidney/kidneys | What is frozen water called=ice | Which fruit is dried to make raisins=grape/grapes
In which country is the Taj Mahal=India | In which city is the Colosseum=Rome | On which continent is Bolivia=South America
Which instrument measures temperature=thermometer/thermometers | What is the Spanish word for water=agua | What is the French word for cat=chat
Which Python keyword defines a function=def | What does CPU stand for=central processing unit | Which direction does the sun rise in=east`,
  ),
  ...sums(20, (at) => `${3 + 2 * at} plus ${2 + ((5 * at) % 11)}=${5 + 2 * at + ((5 * at) % 11)}`),
  ...sums(15, (at) => `${17 + 3 * at} minus ${2 + (at % 6)}=${15 + 3 * at - (at % 6)}`),
  ...sums(15, (at) => `${2 + (at % 8)} times ${3 + (at % 7)}=${(2 + (at % 8)) * (3 + (at % 7))}`),
];
