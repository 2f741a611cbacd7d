/** Everyday prompts, model-written for this project: facts, advice, small tasks and small talk, in varied forms. */
export const GENERAL_PROMPTS: readonly string[] = `
What is the capital of Canada?
Who wrote Pride and Prejudice?
How many legs does a spider have?
What is the name of the longest river in Africa?
When did the Second World War end?
Where do penguins live?
Why do leaves change colour in autumn?
Which planet is closest to the sun?
Is a tomato a fruit?
Who painted the Mona Lisa?
What is a baby goat called?
How far away is the moon?
What language is spoken in Brazil?
Who was Cleopatra?
Are whales fish?
What does DNA stand for?
Where is Mount Kilimanjaro?
How do vaccines work?
What causes the tides?
Who invented the telephone?
Do cats see in the dark?
What's the boiling point of water?
Which is bigger, a litre or a pint?
When was the Eiffel Tower built?
Who are the Beatles?
What are clouds made of?
Can you tell me what inflation is?
Could you explain gravity simply?
Tell me about the Roman Empire.
Tell me a fun fact about octopuses.
I'd like to know how bread rises.
May I ask what a black hole is?
Please describe a desert.
Do you know who discovered penicillin?
Can you tell me who built the pyramids?
Could you tell me where Peru is?
Sorry, what does "ambiguous" mean?
So, how does a battery store energy?
Remind me how many days are in a leap year.
By the way, what is a sonnet?
Hello! What is the tallest animal?
Hi, can you name three vegetables?
I wonder why the sea is salty.
Would you explain what a virus is?
Please tell me the currency of Japan.
I need to know the speed of light.
What is 12 times 8?
What's half of 90?
Is 17 a prime number?
Convert 3 kilometres to metres.
If I have five apples and eat two, how many are left?
What is the square root of 81?
Write a Python function that adds two numbers.
What does HTML do?
How do I list the files in a folder?
What is an SQL join?
My laptop won't start. What should I try?
Explain what an algorithm is.
How do I cook rice?
What can I make with eggs and cheese?
How do I get a stain out of a shirt?
Give me a tip for sleeping better.
How can I save more money?
What should I pack for a camping trip?
How often should I water a cactus?
Suggest a name for my puppy.
What is a good gift for a teacher?
How do I prepare for a job interview?
Recommend a book for a long flight.
What is the best way to learn the guitar?
I have a headache. Any advice?
Should I take the train or drive?
Which exercises are good for the back?
Where should I go on holiday in spring?
How long does it take to walk a mile?
What time is it in London when it is noon in Paris?
Write a short poem about the ocean.
Tell me a joke.
Write one sentence about friendship.
Make up a slogan for a bakery.
Start a story about a lost key.
Write a short thank-you note to a neighbour.
Translate "good night" into Spanish.
Correct this sentence: She don't like apples.
Give me a synonym for happy.
What is the opposite of ancient?
What rhymes with light?
Summarise the story of Cinderella.
List three kinds of tree.
Name a famous composer.
Describe the taste of a lemon.
Compare cats and dogs as pets.
What is the difference between a lake and a pond?
Define democracy.
Hello!
Good morning.
How are you today?
Thanks, that was helpful.
Goodbye for now.
I'm bored.
I passed my exam!
I had a rough day at work.
My sister is getting married next month.
Hi, I'm Priya and I'm new here.
Can you help me with my homework?
Are you good at maths?
Do you like music?
What do you think about modern art?
What is your favourite film?
Who are you?
What is your name?
What can you do?
Can you keep a secret?
How is it going?
How have you been?
Are you busy?
Are you there?
Nice to see you again.
What do you know about volcanoes?
Who do you think will win the cup?
Tell me what you know about bees.
I forgot my umbrella.
I'm curious about the stars.
Can I ask you something?
My neighbour's dog is called Rex.
Do you speak Italian?
What would you do with a free afternoon?
What is your advice for a new manager?
Are you sure about that?
Have you heard of the Silk Road?
Who is the best tennis player ever?
Will it rain tomorrow?
Is the post office open on Saturdays?
How much does a bicycle cost?
I want to return a jacket that I bought.
Who should I call about a leaking tap?
What is the meaning of life?
`
  .trim()
  .split("\n");
