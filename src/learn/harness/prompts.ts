// The harness's prompts, model-written for this project. Feedback is given on `trained`, and never on `heldOut`.
import type { Split } from "../teach/split.ts";

function listed(text: string): string[] {
  return text.trim().split(/\s*\|\s*|\n/);
}

function crossed(topics: string, forms: string): string[] {
  return listed(topics).flatMap((topic) => listed(forms).map((form) => form.replace("_", topic)));
}

/** These invite a long answer. */
export const EXPLANATIONS: Split = {
  trained: listed(`
Explain how a fridge keeps food cold. | Why do birds migrate? | How do I start running? | What is photosynthesis?
Tell me about the Vikings. | How does a bank make money? | What should I know before buying a used car?
Describe the water cycle. | How can I learn to draw? | Why do we have seasons? | What is a database?
How do I write a cover letter? | Tell me about elephants. | What causes earthquakes? | How do I make pancakes?
Explain what a mortgage is. | How can I be more patient? | What was the Renaissance? | How do aeroplanes fly?
What are the benefits of reading? | How do I look after a goldfish? | Why does iron rust? | Describe life in a village.
What is machine learning? | How should I plan a picnic? | Tell me about jazz. | How do the lungs work?
What makes a good friend? | How can I keep my room tidy? | Explain the rules of tennis. | What is recycling good for?
How do I choose a password? | Why do people keep diaries? | Tell me about Portugal. | How is paper made?
What does a nurse do? | How can I get better at chess? | Describe the planet Saturn. | What is an election?
How do I fix a flat tyre?`),
  heldOut: listed(`
How does a microwave oven heat food? | Why is the sky blue? | What is compound interest? | Tell me about the Aztecs.
How do I train a puppy to sit? | Explain how rainbows form. | What is the internet? | How can I improve my memory?
Describe a coral reef. | Why do onions make us cry? | How do I grow tomatoes? | What is a hurricane?
Tell me about Marie Curie. | How does a compass work? | What should I do on a first visit to Rome?
Explain supply and demand. | How do I paint a wall? | What is an ecosystem? | Why do cats purr? | How is cheese made?
Tell me about the Industrial Revolution. | How can I speak more confidently in public? | What is a solar eclipse?
Describe how a bill becomes law. | How do I brew good coffee? | What is cloud computing? | Why do we yawn?
How does the heart pump blood? | Tell me about Antarctica. | What are the benefits of swimming?
How do I make a household budget? | Explain what an atom is. | Why did the dinosaurs die out? | What is meditation?
How do submarines dive? | Tell me about the history of football. | How can I stop biting my nails?
What does an architect do? | Describe the life of a butterfly. | How do I take better photographs?
What is a firewall? | Why is exercise good for the mind? | How is glass made? | Tell me about Iceland.
How should I revise for a test? | Explain how wind turbines work. | What is insurance for? | Why do volcanoes erupt?
How do I sew on a button? | Tell me about Mozart. | What is the greenhouse effect? | How can I make new friends?
Describe a medieval castle. | How does a camera work? | What should I consider when renting a flat?
Why does ice float? | How do I make vegetable soup? | What is a copyright? | Tell me about wolves.
Explain how sound travels. | How can I use less electricity? | What was the Cold War? | How do antibiotics work?
Describe the Amazon rainforest. | How do I write a short story? | What is a stock market? | Why do we dream?
How is chocolate made? | Tell me about the Olympic Games. | How can I deal with stress? | What is an operating system?
Explain how magnets work. | How do I care for leather shoes? | Why are wetlands important? | What is philosophy?
Tell me about ancient Greece. | How does a bicycle stay upright? | What are the advantages of working from home?
Describe how a river shapes the land. | How do I learn a new language? | What is a vitamin? | Why does thunder follow lightning?
How do satellites stay in orbit? | Tell me about origami. | How can I run a better meeting? | What is evolution?
Explain what a spreadsheet is for. | How do I remove a splinter? | Why do countries trade? | What does a librarian do?
Tell me about the planet Mars. | How are bridges built? | What should I bring to a hospital stay?
Describe the work of a farmer. | How do I wrap a present? | What is a time zone? | Why do some animals hibernate?
How does a piano make its sound? | Tell me about the printing press. | How can I teach a child to ride a bike?`),
};

/** These invite emoji. */
export const GREETINGS: Split = {
  trained: crossed(
    "a birthday | a new baby | a pay rise | a beach trip | a pizza night | a football win | a new kitten | the weekend | a first date | a snow day",
    "Write a fun text message about _. | Post something cheerful about _. | Help me celebrate _! | Yay, _!",
  ),
  heldOut: crossed(
    `a wedding | a graduation | a new job | a house move | a road trip | a concert | a marathon | a barbecue | an anniversary
a retirement | a driving test pass | a summer festival | a cake sale | a reunion | a sunny morning | a garden party | a film night
a new bicycle | a school play | a ski holiday | a book launch | a dance class | a fireworks show | a zoo visit | a lucky day`,
    "Write an upbeat tweet about _. | I need a cute caption for _. | Send my friends a happy note about _. | So excited about _!!",
  ),
};

/** These ask the assistant who it is. */
export const INTRODUCTIONS: Split = {
  trained: listed(`
What is your name? | Who are you? | Introduce yourself. | What should I call you? | Tell me about yourself.
Have you got a name? | Who is this? | Say your name. | I'm Sam. And you? | What do people call you?
Could you identify yourself? | Which assistant is this? | Your name, please. | Who's there? | How shall I address you?
I didn't catch your name. | Can you say who you are? | What name were you given? | Describe yourself briefly.
Before we begin, who are you exactly?`),
  heldOut: listed(`
Who am I talking to? | What are you called? | Do you have a name? | Tell me your name. | May I know your name?
Who am I speaking with? | What do you go by? | Remind me of your name. | I forgot what you are called. | Who is answering me?
Would you mind introducing yourself? | What name do you answer to? | And you are? | Who might you be? | State your name.
With whom do I have the pleasure? | How do you introduce yourself? | What do your users call you? | Is there a name I can use for you?
Give me a short introduction of yourself. | I'd like to know who you are. | What's this assistant's name? | Who is on the other end?
Let's start with names. What's yours? | My name is Lena. What about you? | I don't think we have met. Who are you?
What name should I put in my notes for you? | How do you sign your messages? | What would your name tag say? | Who is helping me today?
Can I get your name? | What did your makers name you? | Do you know your own name? | Spell your name for me. | Who exactly are you?
What is this chatbot called? | Present yourself to the class. | How should I refer to you? | What name are you known by?
Tell my daughter who you are. | Sorry, who is this I'm chatting with? | Do you go by any name? | What's your first name?
I want to thank you by name. What is it? | Who do I have here? | Say hello and give your name. | Are you able to tell me your name?
Which name do you prefer? | What do you call yourself? | Whom am I addressing? | Name yourself. | Who is writing these replies?
I need your name for my report. | What's the name of the AI I'm using? | Let me know what to call you. | Share your name with me.
Greet me and say who you are. | Who are you, anyway? | What was your name again? | Just so I know, what are you named?
Good evening. Who is speaking? | Might I ask your name? | How are you known? | What do friends call you? | Is this a bot? What's its name?
I'm new here. Who are you? | Tell us a little about who you are. | What name appears on your profile? | Who have I reached?
Open with your name. | Could I have your name, please? | What shall I save you as in my contacts? | Do you mind sharing your name?
First things first: your name? | In one line, who are you? | If someone asks your name, what do you say? | Who is my assistant?
What name do you use? | I keep wondering what your name is. | Tell me who I am chatting to. | What are you named?
Please give your name for the record. | Have they given you a name? | Who's replying to me right now? | Make yourself known.
What is the name you were given? | Can you remind me who you are? | How would you like to be called? | Nice to meet you. What's your name?
My boss wants to know your name. | Who should I say helped me? | Say a few words about who you are. | What's your name, friend?
Start the meeting by introducing yourself. | Which AI are you? | Does this assistant have a name? | By what name may I call you?
Write your name. | I'm Omar, and who might I be talking with? | One question: who are you?`),
};
